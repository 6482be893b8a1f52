// A click acts only on what its maker saw. A redraw leaves the form under the pointer where it is, and a button that
// has just appeared, moved or changed takes no click for a moment.

import { say } from "./site.js";

/** Longer than a double click, and than it takes to notice a change. */
const SETTLING_MS = 700;
const BUTTONS = "form[action='/act'] button";

const root = document.documentElement;
/** @type {WeakMap<Element, number>} */
const changedAt = new WeakMap();
/** Where a mouse is. A finger rests on nothing. @type {{x: number, y: number} | undefined} */
let pointer;
/** Room that has been made above the page, where there was nothing to scroll back. */
let slack = 0;

/** @param {Element} element @returns {boolean} */
export function isHovered(element) {
  const { left, right, top, bottom } = element.getBoundingClientRect();
  return pointer !== undefined && left <= pointer.x && pointer.x <= right && top <= pointer.y && pointer.y <= bottom;
}

/** What a button does, and where it is. @param {HTMLButtonElement} button @returns {string} */
function look(button) {
  const { left, top } = button.getBoundingClientRect();
  const subject = [...button.form.querySelectorAll("[type=hidden]")].map((field) => field.value);
  return JSON.stringify([Math.round(left / 4), Math.round(top / 4), button.value, button.disabled, subject]);
}

/** @param {number} distance */
function scrollFurther(distance) {
  const wanted = scrollY + distance;
  slack += Math.max(0, -wanted);
  root.style.setProperty("--slack", `${slack}px`);
  root.style.setProperty("--reach", `${Math.max(0, wanted) + innerHeight}px`);
  scrollTo(scrollX, Math.max(0, wanted));
}

/** @param {Element} button @returns {boolean} */
const isSettling = (button) => performance.now() - (changedAt.get(button) ?? -Infinity) < SETTLING_MS;

function markSettling() {
  document.querySelectorAll(BUTTONS).forEach((button) => button.toggleAttribute("data-settling", isSettling(button)));
}

/** @param {() => void} redraw */
export function steadily(redraw) {
  const under = pointer && document.elementFromPoint(pointer.x, pointer.y);
  const anchor = under?.closest("form[action='/act'], .card:has(form)") && (under.closest("button, label, textarea, form, .card") ?? under);
  const top = anchor?.getBoundingClientRect().top;
  const before = new Map([...document.querySelectorAll(BUTTONS)].map((button) => [button, look(button)]));
  redraw();
  if (anchor?.checkVisibility()) {
    const distance = anchor.getBoundingClientRect().top - top;
    if (Math.abs(distance) >= 1) scrollFurther(distance);
  } else if (slack > 0 || scrollY === 0) {
    slack = 0;
    root.removeAttribute("style");
  }
  for (const button of document.querySelectorAll(BUTTONS)) {
    if (before.get(button) !== look(button)) changedAt.set(button, performance.now());
  }
  markSettling();
  setTimeout(markSettling, SETTLING_MS + 10);
}

/** @param {MouseEvent} event */
function guard(event) {
  const button = event.target.closest(BUTTONS);
  if (!button || (event.detail < 2 && !isSettling(button))) return;
  event.preventDefault();
  if (event.detail < 2) say("That had just changed, so nothing was done. Look at it again first.");
}

document.addEventListener("click", guard, true);
for (const kind of ["pointermove", "pointerdown"]) {
  document.addEventListener(kind, ({ pointerType, clientX, clientY }) => {
    pointer = pointerType === "mouse" ? { x: clientX, y: clientY } : undefined;
  }, true);
}
root.addEventListener("pointerleave", () => (pointer = undefined));
