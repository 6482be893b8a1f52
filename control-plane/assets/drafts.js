// Which forms are being filled in. What has been typed outlasts a redraw, and a visit to another page.

const FIELDS = "textarea, select, input:not([type=hidden])";

/** @param {HTMLSelectElement} select @returns {string | undefined} */
export const defaultOf = (select) => ([...select.options].find((option) => option.defaultSelected) ?? select.options[0])?.value;

/** @param {Element} field @returns {boolean} */
export function isEdited(field) {
  if (!field.matches(FIELDS)) return false;
  if (field instanceof HTMLSelectElement) return field.value !== (defaultOf(field) ?? "");
  return field.matches(":checked, [type=radio], [type=checkbox]") ? field.checked !== field.defaultChecked : field.value !== field.defaultValue;
}

/** A recipient stays chosen after sending, so by itself it is no draft. @param {Element} field @returns {boolean} */
const isWritten = (field) => field.name !== "to" && !field.closest("form:not([action='/act'])") && isEdited(field);

/** Comments on a diff's lines go with whichever decision is sent first. @param {HTMLFormElement} form @returns {HTMLTextAreaElement[]} */
export const commentsFor = (form) => (form.querySelector("[data-takes-comments]") ? [...document.querySelectorAll(".comment-box textarea")] : []);

/** @param {HTMLFormElement | null} form @returns {boolean} */
export const isDraft = (form) => form !== null && [...form.elements, ...commentsFor(form)].some(isWritten);

/** @param {Node} node @returns {boolean} */
export const holdsDraft = (node) => node instanceof Element && [...node.querySelectorAll(FIELDS)].some(isWritten);

/** @param {HTMLFormElement} form @returns {string} */
const keyOf = (form) => `draft ${form.getAttribute("id")}`;

/** With the version that its writer saw. @param {HTMLFormElement} form */
export function remember(form) {
  if (!isDraft(form)) return sessionStorage.removeItem(keyOf(form));
  const fields = [...form.querySelectorAll(`${FIELDS}, [data-pinned]`)].filter((field) => isEdited(field) || "pinned" in field.dataset);
  sessionStorage.setItem(keyOf(form), JSON.stringify(fields.map(({ name, value, checked }) => ({ name, value, checked }))));
}

/** @param {HTMLFormElement} form @returns {boolean} whether it had been begun */
export function recall(form) {
  const saved = JSON.parse(sessionStorage.getItem(keyOf(form))) ?? [];
  for (const { name, value, checked } of saved) {
    for (const field of [...form.elements].filter((field) => field.name === name)) {
      if (field.matches("[type=radio], [type=checkbox]")) field.checked = checked && field.value === value;
      else field.value = value;
    }
  }
  if (saved.length > 0) form.closest("details")?.setAttribute("open", "");
  return saved.length > 0;
}

/** @param {HTMLFormElement} form */
export function forget(form) {
  const recipient = form.elements.to?.value;
  commentsFor(form).forEach((field) => field.parentElement.remove());
  form.reset();
  if (recipient) form.elements.to.value = recipient;
  remember(form);
}
