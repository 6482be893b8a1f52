//! Package caches of a sandbox's own. The user's hold code that their next build runs, so they stay read-only.

use std::{
    ffi::OsStr,
    fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use harness_proto::{Result, file};

use super::Sandbox;
use crate::config::Environment;

/// The variable that moves each, and where it is in HOME otherwise.
const CACHES: [(&str, &str); 15] = [
    ("XDG_CACHE_HOME", ".cache"),
    ("XDG_STATE_HOME", ".local/state"),
    ("CARGO_HOME", ".cargo"),
    ("npm_config_cache", ".npm"),
    ("PNPM_HOME", ".local/share/pnpm"),
    ("YARN_CACHE_FOLDER", ".cache/yarn"),
    ("YARN_GLOBAL_FOLDER", ".yarn/berry"),
    ("BUN_INSTALL_CACHE_DIR", ".bun/install/cache"),
    ("PIP_CACHE_DIR", ".cache/pip"),
    ("UV_CACHE_DIR", ".cache/uv"),
    ("POETRY_CACHE_DIR", ".cache/pypoetry"),
    ("GOPATH", "go"),
    ("GOMODCACHE", "go/pkg/mod"),
    ("GOCACHE", ".cache/go-build"),
    ("GRADLE_USER_HOME", ".gradle"),
];

/// Points each tool into `folder`, unless its usual cache has been granted. `worktree` is where they will run.
pub fn redirect(
    folder: &Path,
    worktree: &Path,
    environment: &mut Environment,
    sandbox: &mut Sandbox,
) -> Result<()> {
    let home = PathBuf::from(environment.get(OsStr::new("HOME")).cloned().unwrap_or_default());
    let browsers = home.join(".cache/ms-playwright");
    if browsers.exists() {
        environment.entry("PLAYWRIGHT_BROWSERS_PATH".into()).or_insert(browsers.into());
    }
    let granted = sandbox.writable.clone();
    for (variable, place) in CACHES {
        let usual = environment.get(OsStr::new(variable)).map_or_else(|| home.join(place), PathBuf::from);
        if granted.iter().any(|path| usual.starts_with(path)) {
            continue;
        }
        // Each is granted by itself, so that none can be replaced by a link.
        let own = folder.join(variable.to_lowercase());
        fs::create_dir_all(&own).map_err(file::at(&own))?;
        // Cargo also reads the settings in each folder above its own, and would take them twice.
        if variable == "CARGO_HOME" && !worktree.ancestors().any(|above| above.join(".cargo") == usual) {
            symlink(usual.join("config.toml"), own.join("config.toml")).ok();
        }
        environment.retain(|name, _| !name.eq_ignore_ascii_case(variable));
        environment.insert(variable.into(), own.clone().into());
        sandbox.writable.push(own);
    }
    Ok(())
}
