"""Has Python import from a Harness worktree what an editable install would take from the user's checkout."""

import atexit
import os
import sys


def _start(checkout: str, worktree: str, warning: str) -> None:
    def is_under(path: str, folder: str) -> bool:
        return (path + os.sep).startswith(os.path.realpath(folder) + os.sep)

    def moved(path: str) -> str:
        real = os.path.realpath(path)
        # An interpreter, or its packages, may be kept inside the checkout.
        theirs = [worktree, os.path.dirname(__file__), sys.prefix, sys.base_prefix]
        inside = [folder for folder in theirs if is_under(os.path.realpath(folder), checkout)]
        is_installed = "site-packages" in real or any(is_under(real, folder) for folder in inside)
        if is_installed or not os.path.isabs(path) or not is_under(real, checkout):
            return path
        return os.path.normpath(os.path.join(worktree, os.path.relpath(real, os.path.realpath(checkout))))

    def report() -> None:
        for name, module in list(sys.modules.items()):
            # Looking into a lazy module would load it.
            path = str(vars(module).get("__file__")) if type(module) is type(sys) else ""
            if path.startswith(checkout) and not name.startswith("__") and moved(path) != path:
                print("\n" + warning + path + " from your checkout, not from the commit", file=sys.stderr)
                return

    sys.path[:] = [moved(path) for path in sys.path]
    for name, module in list(sys.modules.items()):
        if name.startswith("__editable__"):
            tables = [getattr(module, "MAPPING", {}), getattr(module, "NAMESPACES", {})]
        elif name == "editables.redirector":
            tables = [module.RedirectingFinder._redirections]
        else:
            continue
        for table in tables:
            for package, place in table.items():
                table[package] = moved(place) if isinstance(place, str) else [moved(path) for path in place]
    atexit.register(report)

    # This file hides the interpreter's own, if it has one.
    from importlib.machinery import PathFinder

    own = PathFinder.find_spec(__name__, [path for path in sys.path if path != os.path.dirname(__file__)])
    if own is not None and own.origin is not None and not own.origin.endswith("/python/sitecustomize.py"):
        with open(own.origin, "rb") as source:
            exec(compile(source.read(), own.origin, "exec"), {"__name__": __name__, "__file__": own.origin})
