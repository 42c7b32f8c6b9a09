// The grading screen's commands. They run one after another, so typing ahead loses nothing.
import { address, api, sleep } from "./api.js";
import { $, draw, focusOption, isDeferred, rows } from "./card.js";
import { Outbox } from "./outbox.js";
import { showStatus } from "./page.js";

const asked = new URLSearchParams(location.search);
const queue = asked.get("queue") ?? "label";
const pending = [];
const skipped = new Set();
const replies = new Map();
const behind = [];
const ahead = [];
let card = null;
let cursor = 0;
let commandsRun = 0;

const note = (words) => ($("note").textContent = words);
const resolving = () => queue === "disputes" && card.disputes?.length > 0;
/** A review asks only about what was deferred, so it must not overrule the model's decisions. */
const isAsked = (option) => (queue === "review" ? isDeferred(option) : option.mark === null);

function redraw() {
  const rest = `The ${queue === "review" ? "deferred" : "rest"} are no, next`;
  draw(card, cursor, resolving() ? "Resolve, next" : card.options.some(isAsked) ? rest : "Next");
}

const outbox = new Outbox(
  (words, bad) => {
    if (!bad && $("saved").className) note("");
    Object.assign($("saved"), { textContent: words, className: bad ? "bad" : "" });
  },
  (error) => {
    note(error.message);
    card.stamp = null;
  },
);

/** Runs a command after those before it. If one fails, the rest would hit the wrong answer. */
async function run(command) {
  if (pending.push(command) > 1) return;
  $("card").ariaBusy = "true";
  while (pending.length) {
    commandsRun++;
    note("");
    try {
      if (!card) await open(asked.get("s"));
      await pending[0]();
      pending.shift();
    } catch (error) {
      const dropped = pending.splice(0).length > 1;
      note(error.message + (dropped ? " The keys typed after that were ignored." : ""));
    }
    if (!card) continue;
    redraw();
    if (document.activeElement !== $("reply")) focusOption(cursor);
  }
  $("card").ariaBusy = "false";
}

/** Shows a submission, or with no `id` the queue's next. */
async function open(id) {
  await outbox.drained();
  card = await api("open", { s: id, queue }, { skip: [...skipped] });
  const disputed = (option) => card.disputes.some(([, key]) => key === option.id);
  cursor = Math.max(card.options.findIndex(queue === "disputes" ? disputed : isAsked), 0);
  $("reply").value = replies.get(card.id) ?? "";
  $("reply").blur();
  history.replaceState(null, "", address("grade", { queue, s: card.id }));
  if (card.id !== null) return;
  const left = card.waiting[queue];
  $("empty").children[0].textContent = left ? "You are at the end of this queue" : "This queue is empty";
  $("empty").children[1].textContent = left
    ? `${left} left, which you skipped or another grader has open. Press → to go round again.`
    : "";
}

/** Goes to the latest of `to`, or to the queue's next, and leaves this submission on `from`. */
async function travel(from, to) {
  const { id } = card;
  await open(to.at(-1));
  to.pop();
  if (id !== null && id !== card.id) from.push(id);
}

function mark(marks) {
  if (!Object.keys(marks).length) return;
  outbox.add(card, marks);
  const refused = card.options.flatMap((option) => (marks[option.id] ? option.rivals : []));
  for (const option of card.options) {
    if (refused.includes(option.id)) Object.assign(option, { mark: false, by: null });
    if (Object.hasOwn(marks, option.id)) Object.assign(option, { mark: marks[option.id], by: null });
  }
}

/** Marks each unchecked option with what `choose` returns for it, unless that is null. */
function markRest(choose) {
  const marks = new Map();
  const likeliest = (a, b) => (b.model?.probability ?? 0) - (a.model?.probability ?? 0);
  for (const option of card.options.filter((o) => o.mark === null).sort(likeliest)) {
    const value = choose(option);
    const beaten = card.options.some((o) => option.rivals.includes(o.id) && (o.mark || marks.get(o.id)));
    if (value != null) marks.set(option.id, value && !beaten);
  }
  mark(Object.fromEntries(marks));
  return marks.size;
}

function set(position, value) {
  const option = card.options[position];
  if (!option) return;
  cursor = position;
  if (option.mark !== value) mark({ [option.id]: value });
}

function answer(value) {
  set(cursor, value);
  const next = card.options.findIndex((o, i) => i > cursor && (queue !== "review" || isDeferred(o)));
  if (next >= 0) cursor = next;
}

function accept(choose) {
  if (!markRest(({ model }) => model && (model.decision ?? choose(model)))) note("There is nothing to accept.");
  else if (card.options.some(isDeferred)) cursor = card.options.findIndex(isDeferred);
}

const toggle = (position) => set(position, !card.options[position]?.mark);
const commands = {
  up: () => (cursor = Math.max(cursor - 1, 0)),
  down: () => (cursor = Math.max(Math.min(cursor + 1, card.options.length - 1), 0)),
  yes: () => answer(true),
  no: () => answer(false),
  clear: () => set(cursor, null),
  toggle: () => toggle(cursor),
  accept: () => accept(() => null),
  lean: () => accept(({ probability }) => (probability === null ? null : probability > 0.5)),
  async finish() {
    if (card.id === null) return;
    if (resolving()) return commands.resolve();
    if (!markRest((option) => (isAsked(option) ? false : null))) return commands.skip();
    await travel(behind, ahead);
  },
  async skip() {
    if (card.id === null) skipped.clear();
    else skipped.add(card.id);
    await travel(behind, ahead);
  },
  back: () => (behind.length ? travel(ahead, behind) : note("This is the first that you opened.")),
  async undo() {
    await outbox.drained();
    const { id } = await api("undo", {}, {});
    if (id === null) return note("You have nothing to undo.");
    const [same, position] = [id === card.id, cursor];
    if (behind.at(-1) === id) behind.pop();
    skipped.delete(id);
    await travel(ahead, [id]);
    if (same) cursor = position;
    note(`Your latest change to ${id} is undone.`);
  },
  async resolve() {
    if (!card.disputes?.length) return;
    await outbox.drained();
    card.stamp = null;
    await api("resolve", { s: card.id }, { reply: replies.get(card.id) ?? "", seen: card.disputes });
    replies.delete(card.id);
    await travel(behind, ahead);
  },
};

// These take the focus at once, so that what is typed next is text and not commands.
const immediate = {
  help: () => $("help").showModal(),
  option: () => $("adding").showModal(),
  reply: () => $("reply").focus(),
  queues: () => document.querySelector(".queues [aria-current]").focus(),
};

const KEYS = {
  ArrowUp: "up", k: "up", ArrowDown: "down", j: "down",
  y: "yes", n: "no", c: "clear", Backspace: "clear", Delete: "clear", " ": "toggle",
  Enter: "finish", a: "accept", ArrowRight: "skip", s: "skip", ArrowLeft: "back", b: "back",
  u: "undo", o: "option", r: "reply", q: "queues", "?": "help",
};

function perform(name) {
  if (name in immediate) immediate[name]();
  else run(commands[name]);
}

/** The name of a key's command, or the position of its option. */
function meaning({ key, code, target, shiftKey, altKey, ctrlKey, metaKey }) {
  if (altKey || document.querySelector("dialog[open]")) return undefined;
  if ((ctrlKey || metaKey) && key === "Enter") return "resolve";
  if (target === $("reply")) return undefined;
  if (ctrlKey || metaKey) return key === "z" && !shiftKey ? "undo" : undefined;
  if ((key === "Enter" || key === " ") && target.closest("a, button, summary")) return undefined;
  if (code.startsWith("Digit") && key !== "?") return ((Number(code[5]) + 9) % 10) + 10 * shiftKey;
  if (/^\d$/.test(key)) return (Number(key) + 9) % 10;
  const name = KEYS[key] ?? KEYS[key.toLowerCase()];
  return name === "accept" && shiftKey ? "lean" : name;
}

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") focusOption(cursor);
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
  if (row && !pending.length) {
    const position = rows().indexOf(row);
    run(() => (button ? set(position, JSON.parse(button.value)) : (cursor = position)));
  } else if (button?.dataset.do && !(detail > 1 && ["finish", "resolve"].includes(button.dataset.do))) {
    perform(button.dataset.do);
  } else if (target.closest("summary") && detail) {
    focusOption(cursor);
  }
});

$("reply").addEventListener("input", () => replies.set(card.id, $("reply").value));
for (const dialog of document.querySelectorAll("dialog")) {
  dialog.addEventListener("close", () => document.activeElement === $("reply") || focusOption(cursor));
}
$("adding").querySelector("[type=button]").addEventListener("click", () => $("adding").close());
$("adding").addEventListener("submit", (event) => {
  const [form, problem] = [event.target, $("adding").querySelector("[role=alert]")];
  const fields = Object.fromEntries(new FormData(form));
  event.preventDefault();
  $("adding").close();
  run(async () => {
    const { id } = await api("option", {}, fields).catch((error) => {
      Object.assign(problem, { textContent: error.message, hidden: false });
      $("adding").showModal();
      throw error;
    });
    form.reset();
    problem.hidden = true;
    await open(card.id);
    cursor = Math.max(card.options.findIndex((option) => option.id === id), 0);
  });
});

/** Fetches new suggestions and others' labels, unless a command has come between. */
async function refresh() {
  const status = await api("status");
  showStatus(status);
  const before = commandsRun;
  if (!card || status.stamp === card.stamp || pending.length || !outbox.empty) return status.busy;
  const fresh = await api("card", { s: card.id, queue });
  if (before !== commandsRun) return true;
  const [current, focused] = [card.options[cursor]?.id, $("options").contains(document.activeElement)];
  card = fresh;
  cursor = Math.max(card.options.findIndex((option) => option.id === current), 0);
  redraw();
  if (focused) focusOption(cursor);
  return true;
}

async function poll() {
  for (let seen = -1, busy = true, tick = 0; ; tick++) {
    if (!document.hidden && (busy || seen !== commandsRun || !outbox.empty || tick % 12 === 0)) {
      seen = commandsRun;
      busy = (await refresh().catch(() => false)) || pending.length > 0 || !outbox.empty;
    }
    await sleep(250);
  }
}

run(() => {});
poll();
