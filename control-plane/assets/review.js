// Reading diffs by keyboard, and commenting on their lines.

import { holdsDraft } from "./drafts.js";
import { make, say } from "./site.js";

const QUOTED_CHARACTERS = 200;

/** The nearest match after the focus, or before it. @param {string} selector @param {1 | -1} direction @returns {HTMLElement | undefined} */
function nearest(selector, direction) {
  const [focus, all] = [document.activeElement, [...document.querySelectorAll(selector)].filter((it) => it.checkVisibility())];
  const lies = (where) => (other) => focus.compareDocumentPosition(other) & where;
  if (!focus.closest("#changes, #part")) return all[0];
  return direction > 0 ? all.find(lies(Node.DOCUMENT_POSITION_FOLLOWING)) : all.findLast(lies(Node.DOCUMENT_POSITION_PRECEDING));
}

/** @param {1 | -1} direction */
function stepFile(direction) {
  const summary = nearest(".file > summary", direction);
  summary?.parentElement.setAttribute("open", "");
  summary?.focus({ preventScroll: true });
  summary?.scrollIntoView({ block: "start" });
}

/** @param {1 | -1} direction */
function stepLine(direction) {
  const line = nearest(".file .line", direction);
  line?.setAttribute("tabindex", "-1");
  line?.focus();
}

/** @param {HTMLElement | null} line */
function comment(line) {
  const form = document.querySelector("form:not([data-gone]):has([data-takes-comments])");
  if (!line) return say("First go to a line, with the arrow keys.");
  if (!form) return say("A comment goes with a review or a revert, and neither applies here.");
  if (!line.nextElementSibling?.matches(".comment-box")) {
    const place = [line.closest(".file").dataset.path, Number(line.dataset.number), line.textContent.slice(0, QUOTED_CHARACTERS)];
    const label = "A comment on this line. It is sent with your decision.";
    const field = make("textarea", { name: `comment ${JSON.stringify(place)}`, rows: 2, placeholder: label, ariaLabel: label });
    line.after(make("span", { className: "comment-box" }, field));
    form.closest("details")?.setAttribute("open", "");
  }
  line.nextElementSibling.firstChild.focus();
}

/** @param {HTMLElement} box */
function leave(box) {
  box.previousElementSibling.setAttribute("tabindex", "-1");
  box.previousElementSibling.focus();
  if (!holdsDraft(box)) box.remove();
}

/** @param {KeyboardEvent} event @returns {(() => void) | undefined} */
function meaning({ key, target }) {
  const box = target.closest(".comment-box");
  if (target.matches("textarea, select, input")) return key === "Escape" && box ? () => leave(box) : undefined;
  const link = [...document.querySelectorAll("a[data-key]")].find((it) => it.dataset.key === key);
  if (link) return () => link.click();
  if (!document.querySelector(".file")) return undefined;
  const inFile = target.closest(".file") ? { ArrowDown: () => stepLine(1), ArrowUp: () => stepLine(-1) } : {};
  return { j: () => stepFile(1), k: () => stepFile(-1), c: () => comment(target.closest(".line")), ...inFile }[key];
}

document.addEventListener("keydown", (event) => {
  const act = event.ctrlKey || event.metaKey || event.altKey ? undefined : meaning(event);
  if (!act) return;
  event.preventDefault();
  act();
});
document.addEventListener("click", ({ target }) => {
  if (target.matches(".line > i")) comment(target.parentElement);
  const link = target.closest(".files a");
  if (link) document.getElementById(link.hash.slice(1)).setAttribute("open", "");
});
addEventListener("beforeunload", (event) => [...document.querySelectorAll(".comment-box")].some(holdsDraft) && event.preventDefault());
