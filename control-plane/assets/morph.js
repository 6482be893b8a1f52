// Makes the page that is shown like a newer one, and touches nothing that is the same.

import { defaultOf, forget, holdsDraft, isDraft, isEdited } from "./drafts.js";
import { make } from "./site.js";
import { isHovered, steadily } from "./steady.js";

/** @param {Node} node @returns {string | null} */
const keyOf = (node) => (node instanceof HTMLOptionElement ? node.value : node instanceof Element ? node.getAttribute("id") : null);
/** What the script has added, and no server draws. @param {Node} node @returns {boolean} */
const isOurs = (node) => node instanceof Element && node.matches("[role=alert], .kept");

/** The next card must not slide under a pointer that is still among them. @param {Node} node @returns {boolean} */
const holdsItsPlace = (node) =>
  node instanceof Element && node.matches(":is(article, li, .notice):has(form)") && isHovered(node.parentElement);

/** For what the newer page lacks. If it has to stay, it does nothing more. @param {Node} node */
function drop(node) {
  const isWritten = holdsDraft(node);
  if (!isWritten && !holdsItsPlace(node)) return node.remove();
  if ("gone" in node.dataset) return;
  node.dataset.gone = "";
  node.querySelectorAll("[role=alert]").forEach((alert) => alert.remove());
  node.querySelectorAll("button").forEach((button) => (button.disabled = true));
  if (!isWritten) return;
  const dismiss = make("button", { type: "button", className: "quiet" }, "Dismiss");
  dismiss.onclick = () => {
    [node, ...node.querySelectorAll("form")].filter((it) => it.matches("form")).forEach(forget);
    steadily(() => node.remove());
  };
  node.append(make("p", { className: "kept" }, "This no longer applies, and what you wrote was not sent. ", dismiss));
}

/** @param {Node} shown @param {Node} wanted */
export function morph(shown, wanted) {
  if (!(shown instanceof Element && wanted instanceof Element)) {
    if (shown.nodeValue !== wanted.nodeValue) shown.nodeValue = wanted.nodeValue;
    return;
  }
  const isPinned = shown.matches("[data-pinned]:not([data-refused])") && isDraft(shown.form);
  if (isPinned || shown.matches("[data-load]:not([data-gone])")) return;
  const wasEdited = isEdited(shown);
  const choice = shown.matches("select") && (wasEdited || isDraft(shown.form)) ? shown.value : undefined;
  shown.querySelector(":scope[data-gone] > .kept")?.remove();
  for (const name of new Set([...shown.getAttributeNames(), ...wanted.getAttributeNames()])) {
    const value = wanted.getAttribute(name);
    if (name === "open" || value === shown.getAttribute(name)) continue;
    if (value === null) shown.removeAttribute(name);
    else shown.setAttribute(name, value);
  }
  morphChildren(shown, wanted, choice);
  if (shown.matches("select")) shown.value = choice ?? defaultOf(shown);
  else if (!wasEdited && isEdited(shown)) shown.value = shown.defaultValue;
}

/** A `choice` that is no longer on offer stays, so that it is refused by name. @param {Element} shown @param {Element} wanted @param {string} [choice] */
function morphChildren(shown, wanted, choice) {
  const keys = new Set([...wanted.childNodes].map(keyOf));
  const left = [...shown.childNodes].filter((node) => {
    if (isOurs(node)) return false;
    if (keyOf(node) === null || keys.has(keyOf(node))) return true;
    if (keyOf(node) !== choice) drop(node);
    return false;
  });
  for (const next of [...wanted.childNodes]) {
    const at = left.findIndex((node) => keyOf(node) === keyOf(next) && node.nodeName === next.nodeName);
    const [match] = at < 0 ? [] : left.splice(at, 1);
    if (at !== 0) shown.insertBefore(match ?? next, left[0] ?? [...shown.childNodes].find(isOurs) ?? null);
    if (match) morph(match, next);
  }
  left.forEach(drop);
}

document.addEventListener("pointermove", () => {
  const spent = [...document.querySelectorAll("[data-gone]")].filter((node) => !holdsDraft(node) && !holdsItsPlace(node));
  if (spent.length > 0) steadily(() => spent.forEach((node) => node.remove()));
});
