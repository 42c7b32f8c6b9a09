// The grading screen's commands, and the keys and clicks that give them.
import { $, focusOption, rows } from "./grading/card.js";
import { desk, mark, newView, next, note, open, place, poll, queue, run, saved, screen, tick, travel } from "./grading/desk.js";
import { addOption, comment, startReply, waitingReply } from "./grading/forms.js";
import { memberAt, showUnseen, ticked } from "./grading/group.js";
import { meaning } from "./grading/keys.js";
import { copiesDiffer, follows, isContested, isOpen, isUntested, lagsBehind, marksForRest } from "./grading/marks.js";
import { write } from "./outbox.js";

const { behind, ahead, skipped } = desk;

/** Labels the card, and with it the alike answers that have been given its labels. */
function correct(marks) {
  const members = ticked(desk.card).filter((member) => follows(desk.card, member));
  mark(marks, members);
  if (members.length) note(`The ${members[1] ? `${members.length} alike answers get` : "alike answer gets"} this too.`);
}

function set(position, value) {
  const option = desk.card.options[position];
  if (!option) return;
  desk.cursor = position;
  const settles = copiesDiffer(desk.card, option) || isContested(desk.card, option);
  if (option.mark !== value || settles) correct(new Map([[option.id, value]]));
}

function answer(value) {
  set(desk.cursor, value);
  commands.down();
}

function accept() {
  if (desk.fresh) return;
  const marks = marksForRest(desk.card, ({ model }) => model?.suggestion);
  if (!marks.size) return note("There is nothing to accept.");
  correct(marks);
  if (desk.card.options.some(isOpen)) desk.cursor = desk.card.options.findIndex(isOpen);
}

/** Labels what is left, gives the ticked alike answers the same, and goes on. */
async function finish() {
  const { card } = desk;
  if (card.id === null) return;
  if (desk.fresh) return note("Ignored: this answer had only just appeared.");
  if (queue === "disputes") return waitingReply() ? startReply() : next();
  if (card.holder || !card.options.length) return commands.skip();
  const contested = card.options.findIndex((option) => isContested(card, option));
  if (contested >= 0) {
    desk.cursor = contested;
    return note(`The labels of “${card.options[contested].name}” conflict. Say yes or no to it first.`);
  }
  const rest = marksForRest(card, (option) => option.verdict ?? false);
  const members = ticked(card).filter((member) => rest.size || lagsBehind(card, member));
  if (members.length && showUnseen()) {
    newView();
    return note("Read these too. Enter goes on.");
  }
  const given = members.length ? card.options.filter((option) => option.mark !== null) : [];
  mark(new Map([...given.map((option) => [option.id, option.mark]), ...rest]), members);
  const untested = card.options.findIndex(isUntested);
  if (untested >= 0 && (queue === "audit" || queue === "trial")) {
    desk.cursor = untested;
    return note(`The test of “${card.options[untested].name}” has no result. Say yes or no to it.`);
  }
  if (untested >= 0 && desk.untested) skipped.add(card.id);
  await next();
}

/** Whether the card has work left. To pass one that has none is not to skip it. */
function waits(card) {
  if (queue === "disputes") return card.disputes.length > 0;
  return !card.options.length || card.options.some((o) => isOpen(o) || isUntested(o) || isContested(card, o));
}

/** The key of an option says yes. It takes back a yes only if that is the grader's own. */
function toggle(position) {
  const { mark, by } = desk.card.options[position] ?? {};
  if (desk.card.holder) return note(`${desk.card.holder} has this open.`);
  set(position, !mark || by !== null);
  if (mark && by) note(`${by} has said yes already. For no, press n.`);
}

const commands = {
  up: () => (desk.cursor = Math.max(desk.cursor - 1, 0)),
  down: () => (desk.cursor = Math.max(Math.min(desk.cursor + 1, desk.card.options.length - 1), 0)),
  yes: () => answer(true),
  no: () => answer(false),
  clear: () => set(desk.cursor, null),
  toggle: () => toggle(desk.cursor),
  accept,
  split: () => tick(desk.card.alike, !ticked(desk.card).length),
  finish,
  async skip() {
    if (desk.card.id === null) skipped.clear();
    else if (waits(desk.card)) skipped.add(desk.card.id);
    await next();
  },
  async back() {
    if (!behind.length) return note("This is the first that you opened.");
    await travel(ahead, behind.at(-1));
    behind.pop();
  },
  async undo() {
    await saved();
    const { id, alike } = await write("undo", { screen }, {});
    if (id === null) return note("You have nothing to undo.");
    const [same, cursor] = [id === desk.card.id, desk.cursor];
    const earlier = same ? place(desk.card) : behind.at(-1)?.s === id ? behind.pop() : null;
    skipped.delete(id);
    await travel(ahead, earlier ?? { s: id, alike });
    if (same) desk.cursor = cursor;
    note(`Your latest labels on ${id}${alike.length ? ` and ${alike.length} alike` : ""} are undone.`);
  },
  takeOver: () => open(place(desk.card), { take_over: true }),
  more() {
    desk.needed = false;
    return next();
  },
  untested() {
    desk.untested = true;
    return next();
  },
};

// These take the focus at once, so that what is typed next is text and not commands.
const immediate = {
  help: () => $("help").showModal(),
  option: addOption,
  comment,
  reply: startReply,
  queues: () => document.querySelector(".queues [aria-current]").focus(),
};

function perform(name) {
  if (name in immediate) immediate[name]();
  else run(commands[name]);
}

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") focusOption(desk.cursor);
  const meant = meaning(event);
  if (meant === undefined) return;
  event.preventDefault();
  // A key that is held down must not grade answers unseen.
  if (event.repeat && meant !== "up" && meant !== "down") return;
  if (typeof meant === "number") run(() => toggle(meant));
  else perform(meant);
});

document.addEventListener("click", ({ target, detail }) => {
  const [button, row] = [target.closest("button"), target.closest(".option")];
  if (row) {
    const position = rows().indexOf(row);
    run(() => (button ? set(position, JSON.parse(button.value)) : (desk.cursor = position)));
  } else if (button?.dataset.do) {
    perform(button.dataset.do);
  } else if (target.matches(".member input")) {
    const { checked } = target;
    run(() => tick([memberAt(desk.card, target)], checked));
  } else if (target.closest("summary") && detail) {
    focusOption(desk.cursor);
  }
});

run(() => {});
poll();
