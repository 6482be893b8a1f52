// Asking the control plane, and telling the reader what came of it.

const TOAST_MS = 4000;
const READING_MS_PER_CHARACTER = 50;

const toast = document.getElementById("toast");

/** @param {string} html @returns {Document} */
export const parse = (html) => new DOMParser().parseFromString(html, "text/html");

/**
 * The login is in storage that no other port can read, and goes only where this sends it.
 * @param {string} address @param {string} accept @param {RequestInit} [options] @returns {Promise<Response>}
 */
export function ask(address, accept, options) {
  const login = localStorage.getItem("login");
  const headers = { accept, "x-requested-with": "fetch", ...(login && { authorization: `Bearer ${login}` }) };
  return fetch(address, { ...options, headers, mode: "same-origin", cache: "no-store" });
}

/** @param {string} notice */
export function say(notice) {
  toast.textContent = notice;
  setTimeout(() => toast.textContent === notice && toast.replaceChildren(), TOAST_MS + notice.length * READING_MS_PER_CHARACTER);
}

/** @param {string} tag @param {object} properties @param {...(Node | string)} children @returns {HTMLElement} */
export function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}
