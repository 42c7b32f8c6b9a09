// What a grader types on the grading screen: a new option, a comment, and replies to a student.
//
// Each goes straight to the outbox, behind no command that could fail or be dropped, and stays a
// draft until the server has it.
import { api } from "../api.js";
import { $, commentDraft, element, focusOption, signed } from "./card.js";
import { GLANCE_MS, desk, next, note, queue, redraw, reload, run, writeOnLabels } from "./desk.js";
import { drafts } from "../drafts.js";
import { write } from "../outbox.js";

const commentFields = $("commenting").querySelector("form").elements;
let earlier = [];

export const waitingReply = () => $("disputes").querySelector(".warning textarea");
export const startReply = () => waitingReply()?.focus();

/** A dialog whose text is about a subject, which has the name of its `draft`. */
class Sheet {
  /** The subjects whose writes were refused, each with its text and the reason. */
  #refused = [];

  /** `save` gets the subject and the fields, and gives a promise. */
  constructor(dialog, save) {
    Object.assign(this, { dialog, form: dialog.querySelector("form") });
    dialog.addEventListener("input", () => this.keep());
    dialog.addEventListener("close", () => this.#showRefused());
    dialog.querySelector("[data-cancel]").addEventListener("click", () => {
      drafts.delete(this.subject.draft);
      dialog.close();
    });
    dialog.addEventListener("submit", (event) => {
      event.preventDefault();
      const [subject, fields] = [this.subject, this.keep()];
      dialog.close();
      ignoreSecondEnter();
      save(subject, fields).then(
        () => drafts.saved(subject.draft, fields),
        (error) => this.#refused.push([subject, fields, error.message]) && this.#showRefused(),
      ).then(redraw);
    });
  }

  open(subject, fields, problem = "") {
    this.subject = subject;
    this.form.reset();
    for (const [name, value] of Object.entries(fields ?? {})) this.form.elements[name].value = value;
    this.dialog.querySelector("h2 span")?.replaceChildren(subject.id);
    Object.assign(this.dialog.querySelector("[role=alert]"), { textContent: problem, hidden: !problem });
    this.dialog.showModal();
  }

  keep() {
    const fields = Object.fromEntries(new FormData(this.form));
    drafts.set(this.subject.draft, fields);
    return fields;
  }

  #showRefused() {
    if (this.dialog.open) return;
    if (!this.#refused.length) return redraw();
    this.open(...this.#refused.shift());
    this.keep();
  }
}

/** Enter sends a dialog. Pressed twice, it must not also finish the answer behind that. */
function ignoreSecondEnter() {
  const ignore = (event) => event.key === "Enter" && event.stopPropagation();
  addEventListener("keydown", ignore, { capture: true, once: true, signal: AbortSignal.timeout(GLANCE_MS) });
}

let adding = 0;
const optionSheet = new Sheet($("adding"), (_, fields) => {
  adding++;
  const sent = write("option", {}, fields).finally(() => adding--);
  // The keys that follow wait for this, since they may be meant for the new option.
  async function show() {
    const { id } = await sent;
    await reload(id);
    desk.cursor = Math.max(desk.card.options.findIndex((option) => option.id === id), 0);
  }
  run(show, { anyView: true });
  return sent;
});

export const addOption = () => optionSheet.open({ draft: "option" }, adding ? null : drafts.get("option"));

const commentSheet = new Sheet($("commenting"), async (subject, fields) => {
  const { id: s, answer, seen } = subject;
  const show = (adjustment) => desk.card.id === s && Object.assign(desk.card, { adjustment, stamp: null });
  show({ points: Number(fields.points), comment: fields.comment.trim() }); // The next builds on it.
  try {
    await write("adjust", { s }, { ...fields, answer, seen });
  } catch (error) {
    const now = await api("card", { s, queue }).catch(() => ({ adjustment: seen, answer }));
    const { comment, points } = now.adjustment;
    Object.assign(subject, { seen: now.adjustment, answer: now.answer });
    show(now.adjustment);
    if (comment === seen.comment && points === seen.points) throw error;
    throw new Error(`${error.message} Saving again replaces this:\n${comment}${signed(points)}`);
  }
});

export async function comment() {
  if (desk.card?.id == null) return;
  const { id, answer, adjustment: seen } = desk.card;
  const draft = commentDraft(id);
  commentSheet.open({ id, answer, seen, draft }, drafts.get(draft) ?? { ...seen, points: seen.points || "" });
  earlier = (await api("comments").catch(() => ({ comments: [] }))).comments;
  offerEarlier();
}

/** Lists the earlier comments that contain the words typed so far. */
function offerEarlier() {
  const words = commentFields.comment.value.toLowerCase().split(/\s+/);
  const fitting = earlier.filter(({ comment }) => words.every((word) => comment.toLowerCase().includes(word)));
  const buttons = fitting.map(({ comment, points }) => {
    const onclick = () => {
      commentFields.comment.value = comment;
      commentFields.points.value = points || "";
      commentFields.comment.focus();
      commentSheet.keep();
    };
    return Object.assign(element("button", comment + signed(points)), { type: "button", onclick });
  });
  $("earlier").hidden = !buttons.length;
  $("earlier").lastElementChild.replaceChildren(...buttons);
}

commentFields.comment.addEventListener("input", offerEarlier);
commentSheet.form.addEventListener("keydown", ({ key, ctrlKey, metaKey }) => {
  if (key === "Enter" && (ctrlKey || metaKey)) commentSheet.form.requestSubmit();
});

/** Replies to, closes or reopens a thread. After the last reply, the disputes' queue goes on. */
function writeIn(thread, kind) {
  const box = thread.querySelector("textarea");
  const text = kind === "reopen" ? "" : box.value;
  if (kind === "reply" && !text.trim()) return note("Write a reply, or choose “Close without a reply”.");
  if (kind === "close" && text.trim()) return note("You have typed a reply. Send it, or empty the box first.");
  box.blur();
  const sent = writeOnLabels("thread", { kind, last: Number(thread.dataset.last), text });
  const answered = sent.then(() => drafts.saved(box.dataset.draft, text));
  answered.catch((error) => note(error.message));
  run(async () => {
    await answered;
    await reload();
    const typing = [...$("disputes").querySelectorAll("textarea")].some((each) => drafts.get(each.dataset.draft));
    if (queue === "disputes" && !desk.card.disputes.length && !typing) await next();
  });
}

$("disputes").addEventListener("click", ({ target }) => {
  const button = target.closest("[data-write]");
  if (button) writeIn(button.closest(".dispute"), button.dataset.write);
});
$("disputes").addEventListener("keydown", ({ key, ctrlKey, metaKey, target }) => {
  if (key === "Enter" && (ctrlKey || metaKey) && target.matches("textarea")) writeIn(target.closest(".dispute"), "reply");
});

for (const dialog of document.querySelectorAll("dialog")) {
  dialog.addEventListener("close", () => document.activeElement.matches(".dispute textarea") || focusOption(desk.cursor));
}
