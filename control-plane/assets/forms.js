// Posts a form without leaving its page, and opens and closes the menus that hold some.

import { commentsFor, forget, remember } from "./drafts.js";
import { ask, make, parse, say } from "./site.js";
import { steadily } from "./steady.js";

/** How long a refusal stays, however the page changes. */
const READING_MS = 8000;
const TYPING_MS = 300;
const UNREACHABLE = { error: { message: "The control plane did not answer", next_step: "Try again." } };

/** A post that may have arrived is repeated with the same key. @type {WeakMap<HTMLFormElement, [string, string]>} */
const attempts = new WeakMap();
/** @type {WeakSet<HTMLFormElement>} */
const posting = new WeakSet();
/** @type {number | undefined} */
let typing;

/** @param {URLSearchParams} body @returns {Promise<object>} */
const send = (body) => ask("/act", "application/json", { method: "POST", body }).then((reply) => reply.json()).catch(() => UNREACHABLE);

/** @param {{code?: string, message: string, next_step: string}} error @returns {HTMLElement} */
function refusal({ code, message, next_step }) {
  const advice = code === "VERSION_CONFLICT" ? "Nothing was changed. Read the page again, and repeat it if it still holds." : next_step;
  const alert = make("p", { role: "alert" }, `${code ? `${code}: ` : ""}${message}. ${advice}`);
  alert.dataset.until = Date.now() + READING_MS;
  return alert;
}

/** For when the page has changed, and so perhaps has their cause. */
export function expireRefusals() {
  for (const alert of document.querySelectorAll("[role=alert]")) {
    setTimeout(() => alert.isConnected && steadily(() => alert.remove()), alert.dataset.until - Date.now());
  }
}

/** @param {HTMLFormElement} form @param {HTMLElement | null} submitter */
async function post(form, submitter) {
  const fields = new URLSearchParams(new FormData(form, submitter));
  commentsFor(form).forEach(({ name, value }) => fields.set(name, value));
  const texts = [...form.querySelectorAll("textarea")].map((field) => [field, field.value]);
  const [sent, key] = attempts.get(form) ?? [];
  const attempt = sent === `${fields}` ? key : crypto.getRandomValues(new Uint32Array(4)).join("-");
  attempts.set(form, [`${fields}`, attempt]);
  fields.set("key", attempt);
  form.querySelector(":scope > [role=alert]")?.remove();

  const { notice, go, error } = await send(fields);
  if (error) {
    steadily(() => form.append(refusal(error)));
    if (error.code === "VERSION_CONFLICT") form.querySelector("input[name=version]")?.setAttribute("data-refused", "");
    return;
  }
  attempts.delete(form);
  const typedSince = texts.filter(([field, old]) => field.value !== old).map(([field, old]) => [field, field.value.replace(old, "")]);
  steadily(() => forget(form));
  typedSince.forEach(([field, text]) => (field.value = text));
  remember(form);
  if (go) {
    sessionStorage.setItem("notice", notice);
    location.assign(go);
    // No second click may start another while the next page loads.
    return new Promise(() => {});
  }
  if (typedSince.length === 0) close(form.closest("details.menu"));
  say(notice);
}

/** Shows what the form would do, once its writer has paused. @param {HTMLFormElement} form */
export function preview(form) {
  clearTimeout(typing);
  const timer = setTimeout(async () => {
    const fields = new URLSearchParams(new FormData(form));
    fields.set("do", "preview");
    const { preview, error } = await send(fields);
    if (timer !== typing) return;
    steadily(() => document.getElementById("preview").replaceChildren(...(error ? [refusal(error)] : parse(preview).body.childNodes)));
  }, TYPING_MS);
  typing = timer;
}

/** @param {Element | null} menu */
function close(menu) {
  if (menu?.contains(document.activeElement)) menu.querySelector("summary").focus();
  menu?.removeAttribute("open");
}

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (form.getAttribute("action") !== "/act") return;
  event.preventDefault();
  if (posting.has(form)) return say("The last click is still being carried out, so this one did nothing.");
  posting.add(form);
  await post(form, event.submitter);
  posting.delete(form);
  document.dispatchEvent(new Event("posted"));
});
document.addEventListener("input", ({ target: { form } }) => {
  if (form?.getAttribute("action") !== "/act") return;
  remember(form);
  if ("preview" in form.dataset) preview(form);
});
document.addEventListener("keydown", ({ key, target }) => key === "Escape" && close(target.closest("details.menu[open]")));
document.addEventListener("click", ({ target }) => {
  [...document.querySelectorAll("details.menu[open]")].filter((menu) => !menu.contains(target)).forEach(close);
});
