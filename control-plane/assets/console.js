// Fetches a page with this browser's login, keeps it live, and posts its forms without leaving it.

const RETRY_MS = 1000;
const TOAST_MS = 4000;
/** How long a page that was wanted waits for a login. */
const WANTED_MS = 15 * 60 * 1000;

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

/**
 * The login is in storage that no other port can read, and goes only where this sends it.
 * @param {string} address @param {string} accept @param {RequestInit} [options] @returns {Promise<Response>}
 */
function ask(address, accept, options) {
  const login = localStorage.getItem("login");
  const headers = { accept, "x-requested-with": "fetch", ...(login && { authorization: `Bearer ${login}` }) };
  return fetch(address, { ...options, headers, mode: "same-origin", cache: "no-store" });
}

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

/** @param {Document} page */
function show(page) {
  const focused = document.activeElement;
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
    ask(part.dataset.load, "*/*")
      .then(async (reply) => {
        if (reply.ok) part.replaceChildren(...parse(await reply.text()).getElementById("part").childNodes);
        else part.append(` (${(await reply.json()).error.message})`);
        part.setAttribute("aria-busy", "false");
      })
      .catch(() => part.removeAttribute("aria-busy"));
  }
}

/** The data of each server-sent event. `EventSource` cannot send a header. @param {Response} reply */
async function* events(reply) {
  const reader = reply.body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (let read = await reader.read(); !read.done; read = await reader.read()) {
    const blocks = (unfinished + read.value).split("\n\n");
    unfinished = blocks.pop();
    for (const block of blocks) {
      const lines = block.split(/[\r\n]/).filter((line) => line.startsWith("data:"));
      if (lines.length > 0) yield lines.map((line) => line.replace(/^data: ?/, "")).join("\n");
    }
  }
}

/** @type {AbortController | undefined} */
let stream;
/** @type {number | undefined} */
let retry;

/** A browser allows a site few connections, so a tab that is out of sight gives its own up. */
async function follow() {
  stream?.abort();
  clearTimeout(retry);
  if (document.hidden || !("live" in document.body.dataset)) return;
  stream = new AbortController();
  const { signal } = stream;
  try {
    const reply = await ask(location.href, "text/event-stream", { signal });
    if (reply.status === 403 && drafts.size === 0) return location.reload();
    for await (const html of events(reply)) {
      if (signal.aborted) break;
      connection.hidden = true;
      show(parse(html));
    }
  } catch {
    // A stream that breaks is asked for again, like one that ends.
  }
  if (signal.aborted) return;
  connection.hidden = false;
  retry = setTimeout(follow, RETRY_MS);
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
  const posted = ask("/act", "application/json", { method: "POST", body: fields });
  const { notice, error } = await posted.then((reply) => reply.json()).catch(() => unreachable);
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

/** Spends the link in the address bar, and puts the wanted page there. @returns {Promise<Response | undefined>} a refusal */
async function logIn() {
  const reply = await ask(location.href, "text/html", { method: "POST" });
  if (!reply.ok) return reply;
  localStorage.setItem("login", (await reply.json()).token);
  const { address, until } = JSON.parse(localStorage.getItem("wanted")) ?? {};
  localStorage.removeItem("wanted");
  history.replaceState(null, "", until > Date.now() ? address : "/");
}

async function logOut() {
  await ask("/logout", "application/json", { method: "POST" }).catch(() => null);
  localStorage.removeItem("login");
  location.assign("/");
}

/** Fills the empty page that a navigation gets. */
async function enter() {
  const refusal = location.pathname === "/login" ? await logIn() : undefined;
  const page = parse(await (refusal ?? (await ask(location.href, "text/html"))).text());
  if (!page.getElementById("app")) throw new Error("something other than the console answered");
  if ("loggedOut" in page.body.dataset && !refusal) {
    localStorage.setItem("wanted", JSON.stringify({ address: location.href, until: Date.now() + WANTED_MS }));
  }
  document.body.toggleAttribute("data-live", "live" in page.body.dataset);
  connection.hidden = true;
  show(page);
  // The browser tried this while there was nothing to scroll.
  const isReturn = ["reload", "back_forward"].includes(performance.getEntriesByType("navigation")[0]?.type);
  if (isReturn) scrollTo(0, Number(sessionStorage.getItem(location.href)));
  else if (location.hash) document.getElementById(location.hash.slice(1))?.scrollIntoView();
  addEventListener("pagehide", () => sessionStorage.setItem(location.href, `${scrollY}`));
  follow();
}

function keepEntering() {
  enter().catch((error) => {
    connection.hidden = false;
    if (error instanceof DOMException && ["SecurityError", "QuotaExceededError"].includes(error.name)) {
      connection.textContent = "The console cannot keep a login. Let this site store data, and run `harness console`.";
    } else setTimeout(keepEntering, RETRY_MS);
  });
}

document.addEventListener("submit", (event) => {
  const action = event.target.getAttribute("action");
  if (action !== "/act" && action !== "/logout") return;
  event.preventDefault();
  if (action === "/act") post(event.target, event.submitter);
  else logOut();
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
keepEntering();
