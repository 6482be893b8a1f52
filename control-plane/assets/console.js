// Keeps a page live, and posts its forms without leaving it. Every page also works without this.

const RETRY_MS = 1000;
const TOAST_MS = 4000;

const app = document.getElementById("app");
const connection = document.getElementById("connection");
const toast = document.getElementById("toast");

/** Forms that are being filled in. They stay, with the version that their writer saw. @type {Set<HTMLFormElement>} */
const drafts = new Set();
/** A post that may have arrived is repeated with the same key. @type {WeakMap<HTMLFormElement, [string, string]>} */
const attempts = new WeakMap();

/** @param {Node} node @returns {string | null} */
const keyOf = (node) => (node instanceof Element ? node.getAttribute("id") : null);
/** @param {Node} node @returns {boolean} */
const holdsDraft = (node) => [...drafts].some((form) => node.contains(form));
/** @param {Node} node @returns {boolean} */
const isOurs = (node) => node instanceof Element && node.matches("[role=alert]");
/** @param {string} html @returns {Document} */
const parse = (html) => new DOMParser().parseFromString(html, "text/html");

/** Makes `shown` like `wanted`, and touches nothing that is the same. @param {Node} shown @param {Node} wanted */
function morph(shown, wanted) {
  if (!(shown instanceof Element && wanted instanceof Element)) {
    if (shown.nodeValue !== wanted.nodeValue) shown.nodeValue = wanted.nodeValue;
    return;
  }
  const isPinned = shown.matches("input[name=version]") && drafts.has(shown.closest("form")) && !shown.dataset.refused;
  if (isPinned || shown.matches("[data-load], textarea")) return;
  for (const name of new Set([...shown.getAttributeNames(), ...wanted.getAttributeNames()])) {
    const value = wanted.getAttribute(name);
    if (name === "open" || value === shown.getAttribute(name)) continue;
    if (value === null) shown.removeAttribute(name);
    else shown.setAttribute(name, value);
  }

  const keys = new Set([...wanted.childNodes].map(keyOf));
  const left = [...shown.childNodes].filter((node) => {
    if (isOurs(node)) return false;
    if (keyOf(node) === null || keys.has(keyOf(node))) return true;
    if (!holdsDraft(node)) node.remove();
    return false;
  });
  for (const next of [...wanted.childNodes]) {
    const at = left.findIndex((node) => keyOf(node) === keyOf(next) && node.nodeName === next.nodeName);
    const [match] = at < 0 ? [] : left.splice(at, 1);
    if (at !== 0) shown.insertBefore(match ?? next, left[0] ?? [...shown.childNodes].find(isOurs) ?? null);
    if (match) morph(match, next);
  }
  left.filter((node) => !holdsDraft(node)).forEach((node) => node.remove());
}

/** @param {string} html */
function show(html) {
  const [page, focused] = [parse(html), document.activeElement];
  document.title = page.title;
  morph(app, page.getElementById("app"));
  if (focused instanceof HTMLElement && focused !== document.activeElement) focused.focus({ preventScroll: true });
  loadParts();
}

/** Fills in the diffs and logs that can be seen. */
function loadParts() {
  for (const part of app.querySelectorAll("[data-load]:not([aria-busy])")) {
    if (part.closest("details:not([open])")) continue;
    part.setAttribute("aria-busy", "true");
    fetch(part.dataset.load)
      .then(async (reply) => {
        if (reply.ok) part.replaceChildren(...parse(await reply.text()).getElementById("part").childNodes);
        else part.append(` (${(await reply.json()).error.message})`);
        part.setAttribute("aria-busy", "false");
      })
      .catch(() => part.removeAttribute("aria-busy"));
  }
}

/** @type {EventSource | undefined} */
let stream;
/** @type {number | undefined} */
let retry;

/** A browser allows a site few connections, so a tab that is out of sight gives its own up. */
function follow() {
  stream?.close();
  clearTimeout(retry);
  if (document.hidden || !("live" in document.body.dataset)) return;
  stream = new EventSource(location.pathname + location.search);
  stream.onmessage = (event) => {
    connection.hidden = true;
    show(event.data);
  };
  stream.onerror = async () => {
    connection.hidden = false;
    // It closes by itself only when it has been answered with a refusal.
    const isRefused = stream.readyState === EventSource.CLOSED && drafts.size === 0;
    stream.close();
    retry = setTimeout(follow, RETRY_MS);
    if (isRefused && (await fetch(location.href).catch(() => null))?.status === 403) location.reload();
  };
}

/** @param {HTMLFormElement} form @param {HTMLElement | null} submitter */
async function post(form, submitter) {
  const fields = new URLSearchParams(new FormData(form, submitter));
  const [sent, key] = attempts.get(form) ?? [];
  const attempt = sent === `${fields}` ? key : crypto.getRandomValues(new Uint32Array(4)).join("-");
  attempts.set(form, [`${fields}`, attempt]);
  fields.set("key", attempt);
  form.querySelector("[role=alert]")?.remove();

  const unreachable = { error: { message: "The control plane did not answer", next_step: "Try again." } };
  const options = { method: "POST", body: fields, headers: { accept: "application/json" } };
  const { notice, error } = await fetch("/act", options).then((reply) => reply.json()).catch(() => unreachable);
  if (error) {
    const isStale = error.code === "VERSION_CONFLICT";
    const advice = isStale ? "Nothing was changed. Read the page again, and repeat it if it still holds." : error.next_step;
    const alert = Object.assign(document.createElement("p"), { role: "alert" });
    alert.textContent = `${error.code ? `${error.code}: ` : ""}${error.message}. ${advice}`;
    form.append(alert);
    drafts.add(form);
    if (isStale) form.querySelector("input[name=version]").dataset.refused = "true";
    if (isStale) follow();
    return;
  }
  attempts.delete(form);
  drafts.delete(form);
  form.reset();
  form.closest("details.menu")?.removeAttribute("open");
  toast.textContent = notice;
  setTimeout(() => toast.textContent === notice && toast.replaceChildren(), TOAST_MS);
  follow();
}

document.addEventListener("submit", (event) => {
  if (event.target.getAttribute("action") !== "/act") return;
  event.preventDefault();
  post(event.target, event.submitter);
});
document.addEventListener("input", ({ target: { form } }) => {
  const isFilledIn = [...form.querySelectorAll("textarea, select, input:not([type=hidden])")].some((field) =>
    field.matches("select") ? field.selectedIndex > 0 : field.type === "radio" ? field.checked : field.value !== "",
  );
  if (isFilledIn) drafts.add(form);
  else drafts.delete(form);
});
document.addEventListener("keydown", (event) => {
  const menu = event.target.closest("details.menu[open]");
  if (event.key === "Escape" && menu) {
    menu.removeAttribute("open");
    menu.querySelector("summary").focus();
  }
});
document.addEventListener("toggle", loadParts, true);
document.addEventListener("visibilitychange", follow);
loadParts();
follow();
