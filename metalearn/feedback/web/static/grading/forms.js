// What a grader types on the grading screen: a new option, a comment, and replies to a student.
import { api } from "../api.js";
import { $, drafts, element, focusOption, signed } from "./card.js";
import { GLANCE_MS, desk, next, note, outbox, queue, reload, run, saved } from "./desk.js";

const commentForm = $("commenting").querySelector("form");
let commented = null;
let earlier = [];

export const addOption = () => $("adding").showModal();
export const waitingReply = () => $("disputes").querySelector("textarea");
export const startReply = () => waitingReply()?.focus();

export async function comment() {
  if (desk.card?.id == null) return;
  // What was typed and not saved stays, until another submission is commented on.
  if (commented?.id !== desk.card.id) {
    const { points, comment } = desk.card.adjustment;
    commented = { id: desk.card.id, seen: desk.card.adjustment };
    commentForm.elements.points.value = points || "";
    commentForm.elements.comment.value = comment;
    showProblem($("commenting"), "");
  }
  commented.answer = desk.card.answer;
  $("commenting").showModal();
  earlier = (await api("comments").catch(() => ({ comments: [] }))).comments;
  offerEarlier();
}

/** Lists the earlier comments that contain the words typed so far. */
function offerEarlier() {
  const fields = commentForm.elements;
  const words = fields.comment.value.toLowerCase().split(/\s+/);
  const fitting = earlier.filter(({ comment }) => words.every((word) => comment.toLowerCase().includes(word)));
  const buttons = fitting.map(({ comment, points }) => {
    const onclick = () => {
      fields.comment.value = comment;
      fields.points.value = points || "";
      fields.comment.focus();
    };
    return Object.assign(element("button", comment + signed(points)), { type: "button", onclick });
  });
  $("earlier").hidden = !buttons.length;
  $("earlier").lastElementChild.replaceChildren(...buttons);
}

function showProblem(dialog, words) {
  Object.assign(dialog.querySelector("[role=alert]"), { textContent: words, hidden: !words });
}

/** Enter sends a dialog. Pressed twice, it must not also finish the answer behind that. */
function ignoreSecondEnter() {
  const ignore = (event) => event.key === "Enter" && event.stopPropagation();
  addEventListener("keydown", ignore, { capture: true, once: true, signal: AbortSignal.timeout(GLANCE_MS) });
}

/** Sends a dialog's fields with `write`. If that fails, the dialog returns with what was typed. */
function onSubmit(dialog, write) {
  dialog.querySelector("[data-cancel]").addEventListener("click", () => dialog.close());
  dialog.addEventListener("submit", (event) => {
    const fields = Object.fromEntries(new FormData(event.target));
    event.preventDefault();
    dialog.close();
    ignoreSecondEnter();
    run(() => send(event.target, fields), { anyView: true });
  });

  async function send(form, fields) {
    try {
      await saved();
      await write(fields);
    } catch (error) {
      showProblem(dialog, error.message);
      dialog.showModal();
      throw error;
    }
    form.reset();
    showProblem(dialog, "");
  }
}

onSubmit($("adding"), async (fields) => {
  const { id } = await outbox.send("option", {}, fields);
  await reload(id);
  desk.cursor = Math.max(desk.card.options.findIndex((option) => option.id === id), 0);
});

onSubmit($("commenting"), async (fields) => {
  const { id: s, answer, seen } = commented;
  try {
    const adjustment = await outbox.send("adjust", { s }, { ...fields, answer, seen });
    if (desk.card.id === s) Object.assign(desk.card, { adjustment, stamp: null });
  } catch (error) {
    const { adjustment: now, answer } = await api("card", { s, queue });
    Object.assign(commented, { seen: now, answer });
    if (JSON.stringify(now) === JSON.stringify(seen)) throw error;
    throw new Error(`${error.message} Saving again replaces this:\n${now.comment}${signed(now.points)}`);
  }
  commented = null;
});

commentForm.elements.comment.addEventListener("input", offerEarlier);
commentForm.querySelector("[data-cancel]").addEventListener("click", () => (commented = null));
commentForm.addEventListener("keydown", ({ key, ctrlKey, metaKey }) => {
  if (key === "Enter" && (ctrlKey || metaKey)) commentForm.requestSubmit();
});

/** Replies to, closes or reopens a thread. After the last reply, the disputes' queue goes on. */
function writeIn(thread, kind) {
  const box = thread.querySelector("textarea");
  const [text, last, s] = [box?.value ?? "", Number(thread.dataset.last), desk.card.id];
  if (kind === "reply" && !text.trim()) return note("Write a reply, or choose “Close without a reply”.");
  box?.blur();
  run(async () => {
    await saved();
    desk.card.stamp = null;
    await outbox.send("thread", { s }, { kind, last, text });
    drafts.delete(`${thread.dataset.option} ${s}`);
    await reload();
    if (queue === "disputes" && !desk.card.disputes.length) await next();
  });
}

$("disputes").addEventListener("input", ({ target }) => {
  drafts.set(`${target.closest(".dispute").dataset.option} ${desk.card.id}`, target.value);
});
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
addEventListener("beforeunload", (event) => [...drafts.values()].some((text) => text.trim()) && event.preventDefault());
