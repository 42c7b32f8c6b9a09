// What has been typed and not saved. The browser keeps it until the server has it, whatever becomes
// of the page. A field of a form that writes needs nothing for that. Another has a `data-draft`.
import { question } from "./api.js";

// Two courses may be served at one address, in turn.
const course = document.querySelector("meta[name=course]").content;
const key = (name) => JSON.stringify([course, question ?? null, name]);
const ownKeys = () => Object.keys(localStorage).filter((each) => each.startsWith(`["${course}"`));
const TYPED = ":is(textarea, input:is([type=text], [type=number], :not([type]))):not([readonly])";
const FIELDS = `${TYPED}[data-draft], form:has([name=write]):not([data-own-draft]) ${TYPED}`;

export const drafts = {
  get: (name) => JSON.parse(localStorage.getItem(key(name))),
  set: (name, value) => localStorage.setItem(key(name), JSON.stringify(value)),
  delete: (name) => localStorage.removeItem(key(name)),
  /** Deletes a draft that the server now has, unless more has been typed since. */
  saved(name, value) {
    if (localStorage.getItem(key(name)) === JSON.stringify(value)) drafts.delete(name);
  },
  any: () => ownKeys().length > 0,
  clear: () => ownKeys().forEach((each) => localStorage.removeItem(each)),
};

const UNSENT = JSON.stringify([course, null, "unsent", document.querySelector(".who")?.textContent]);

/** This grader's calls of the API, on any question, that a page had not sent when it was left. */
export const unsent = {
  add(calls) {
    if (calls.length) localStorage.setItem(UNSENT, JSON.stringify([...unsent.take(), ...calls]));
  },
  take() {
    const calls = JSON.parse(localStorage.getItem(UNSENT)) ?? [];
    localStorage.removeItem(UNSENT);
    return calls;
  },
};

export const fieldsIn = (root) => [...root.querySelectorAll(FIELDS)];

/** A page's forms may share an address, and then differ in their hidden fields. */
export function draftName({ dataset, form, name }) {
  if (dataset.draft) return dataset.draft;
  const hidden = [...form.querySelectorAll("[type=hidden]:not([name=csrf], [name=write])")];
  return [form.getAttribute("action"), ...hidden.map((field) => field.value), name].join(" ");
}

/** Puts the drafts back in their fields, and brings those into view. */
export function restore(root) {
  for (const field of fieldsIn(root)) {
    const text = drafts.get(draftName(field));
    if (text === null || text === field.value) continue;
    field.value = text;
    field.closest("details")?.setAttribute("open", "");
    field.closest(".replying")?.removeAttribute("hidden");
  }
}

document.addEventListener("input", ({ target }) => {
  if (!target.matches(FIELDS)) return;
  if (target.value || target.defaultValue) drafts.set(draftName(target), target.value);
  else drafts.delete(draftName(target));
});
