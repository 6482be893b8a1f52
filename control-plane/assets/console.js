// Fetches a page with this browser's login, and keeps it live for as long as that lasts.

import { recall } from "./drafts.js";
import { expireRefusals, preview } from "./forms.js";
import { morph } from "./morph.js";
import "./review.js";
import { ask, parse, say } from "./site.js";
import { steadily } from "./steady.js";

const RETRY_MS = 1000;
/** How long a page that was wanted waits for a login. */
const WANTED_MS = 15 * 60 * 1000;

const app = document.getElementById("app");
const connection = document.getElementById("connection");

/** The page as the server last drew it. */
let drawn = "";

/** @param {Document} page */
function show(page) {
  const [focused, wanted] = [document.activeElement, page.getElementById("app")];
  if (drawn !== wanted.innerHTML) expireRefusals();
  drawn = wanted.innerHTML;
  document.title = page.title;
  steadily(() => morph(app, wanted));
  if (focused !== document.activeElement || focused.disabled) {
    (focused.isConnected && !focused.disabled ? focused : document.getElementById("content")).focus({ preventScroll: true });
  }
  loadParts();
}

/** Fills in the diffs and logs that can be seen. */
function loadParts() {
  for (const part of app.querySelectorAll("[data-load]:not([aria-busy])")) {
    if (part.closest("details:not([open])")) continue;
    part.setAttribute("aria-busy", "true");
    ask(part.dataset.load, "*/*")
      .then(async (reply) => {
        const body = await reply.text();
        if (reply.ok) steadily(() => part.replaceChildren(...parse(body).getElementById("part").childNodes));
        else part.append(` (${JSON.parse(body).error.message})`);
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
    if (reply.status === 403) return leave();
    connection.hidden = reply.ok;
    for await (const html of events(reply)) {
      if (signal.aborted) break;
      show(parse(html));
    }
  } catch {
    // A stream that breaks is asked for again, like one that ends.
  }
  if (signal.aborted) return;
  connection.hidden = false;
  retry = setTimeout(follow, RETRY_MS);
}

/** For a page that its reader may no longer see, whatever they have typed into it. */
function leave() {
  app.replaceChildren();
  location.reload();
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
  sessionStorage.clear();
  app.replaceChildren();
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
  forgetOthersDrafts();
  for (const form of app.querySelectorAll("form[action='/act']")) {
    if (recall(form) && "preview" in form.dataset) preview(form);
  }
  say(sessionStorage.getItem("notice") ?? "");
  sessionStorage.removeItem("notice");
  findPlace();
  follow();
}

/** A tab outlasts a login. */
function forgetOthersDrafts() {
  const [reader, last] = [document.getElementById("reader")?.textContent, sessionStorage.getItem("reader")];
  if (reader === undefined) return;
  if (last !== null && last !== reader) sessionStorage.clear();
  sessionStorage.setItem("reader", reader);
}

/** The browser tried this while there was nothing to scroll. */
function findPlace() {
  const isReturn = ["reload", "back_forward"].includes(performance.getEntriesByType("navigation")[0]?.type);
  const target = document.getElementById(location.hash.slice(1));
  if (target?.matches("details")) target.open = true;
  if (isReturn) scrollTo(0, Number(sessionStorage.getItem(location.href)));
  else target?.scrollIntoView();
  addEventListener("pagehide", () => sessionStorage.setItem(location.href, `${scrollY}`));
}

function keepEntering() {
  enter().catch((error) => {
    connection.hidden = false;
    if (error instanceof DOMException && ["SecurityError", "QuotaExceededError"].includes(error.name)) {
      connection.textContent = "The console cannot keep a login. Let this site store data, and run `harness console`.";
    } else setTimeout(keepEntering, RETRY_MS);
  });
}

document.addEventListener("click", ({ target }) => target.id === "log-out" && logOut());
document.addEventListener("toggle", loadParts, true);
document.addEventListener("posted", follow);
document.addEventListener("visibilitychange", follow);
keepEntering();
