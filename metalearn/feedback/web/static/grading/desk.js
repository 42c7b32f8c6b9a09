// The card that is on screen, and the commands that wait to act on it.
//
// Commands run one after another, so typing ahead on one answer loses nothing. But a command acts
// only on what was on screen when it was given: if another card has come since, it is dropped.
import { address, api, newId, sleep } from "../api.js";
import { $, draw, focusOption } from "./card.js";
import { applyTicks } from "./group.js";
import { applyMarks, cardChange, isContested, isOpen, isUntested, rubricChange } from "./marks.js";
import { drained, isEmpty, write } from "../outbox.js";
import { showStatus } from "../page.js";

/** Nobody reads an answer this fast, and the second of two presses of Enter comes sooner. */
export const GLANCE_MS = 400;
/** Well within the server's CLAIM_SECONDS, also in a hidden tab, whose timers run once a minute. */
const RENEWAL_MS = 20_000;

const asked = new URLSearchParams(location.search);
export const queue = asked.get("queue") ?? "label";
export const screen = newId();
export const desk = {
  card: null,
  cursor: 0,
  skipped: new Set(),
  /** The cards that Back goes to, and those that it came from. */
  behind: [],
  ahead: [],
  /** Whether the queue ends where the grader can stop. */
  needed: true,
  /** Whether it offers the answers that lack only the verdict of a test. */
  untested: false,
  /** The options as the grader knows them. */
  options: null,
  /** Whether the card has only just appeared, and has had no key yet. */
  fresh: true,
};

const pending = [];
let view = 0;
let commandsRun = 0;
let renewedAt = 0;
let glance, refusal;

export const note = (words) => ($("note").textContent = words);
/** What `open` takes to show this card again. */
export const place = ({ id, alike }) => ({ s: id, alike: alike.map((member) => member.id) });
/** The same for a card that stays on screen: what it has hidden must not appear midway. */
const unchanged = (card) => ({ ...place(card), blind: card.blind || null });
const renewalIsDue = () => Date.now() - renewedAt > RENEWAL_MS;
const showBusy = () => ($("card").ariaBusy = String(pending.length > 0 || desk.fresh));

/**
 * Runs a command after those before it. If one fails, the rest are dropped.
 * One that names its own submission, or needs none, may run in `anyView`.
 */
export async function run(command, { anyView = false } = {}) {
  if (!pending.length) note("");
  if (pending.push({ command, view, anyView }) > 1) return;
  showBusy();
  while (pending.length) {
    commandsRun++;
    try {
      if (!desk.card) await open({ s: asked.get("s"), alike: asked.getAll("alike") });
      else if (pending[0].view === view || pending[0].anyView) await pending[0].command();
      else note("Keys pressed before this appeared were ignored.");
      pending.shift();
    } catch (error) {
      pending.length = 0;
      note(error.message);
    }
    if (!desk.card) continue;
    draw(desk.card, desk.cursor, queue);
    if (!document.activeElement.matches(".dispute textarea")) focusOption(desk.cursor);
  }
  showBusy();
}

/** Something new is before the grader's eyes, which no earlier key was meant for. */
export function newView() {
  view++;
  desk.fresh = true;
  clearTimeout(glance);
  glance = setTimeout(() => {
    desk.fresh = false;
    showBusy();
  }, GLANCE_MS);
  showBusy();
}

/** Draws the card again after a write that was no command, and has the next poll come soon. */
export function redraw() {
  commandsRun++;
  if (desk.card) draw(desk.card, desk.cursor, queue);
}

/** Waits until every write is carried out. Throws if one was refused. */
export async function saved() {
  await drained();
  if (refusal) throw new Error("Not saved.");
}

/** Shows the submission `s` and those `alike`, or else the queue's next. `how` is for the server. */
export async function open({ s, alike } = {}, how = {}) {
  await saved();
  const card = await claim({ s, alike }, { grouped: true, ...how });
  desk.cursor = firstAsked(card);
  show(card, "");
  newView();
}

/** Reads the card again after the grader's own write, which may have added an option. */
export async function reload(addedOption) {
  const old = desk.card;
  if (old.id === null) return open();
  const card = await claim(unchanged(old));
  show(card, cardChange(old, card), addedOption);
}

/** A write that builds on the labels before it, and is refused if they are. */
export function writeOnLabels(name, body) {
  desk.card.stamp = null;
  return refusal ? Promise.reject(new Error("Not saved.")) : write(name, { s: desk.card.id }, body, "labels");
}

function change(name, body) {
  if (desk.card.holder) throw new Error(`${desk.card.holder} has this open.`);
  writeOnLabels(name, { answer: desk.card.answer, ...body }).catch((error) => (refusal ??= error.message));
}

/** Saves labels for the card and its alike `members`, and shows them at once. */
export function mark(marks, members) {
  const { card } = desk;
  if (!marks.size || refusal) return;
  change("label", { layout: card.layout, seen: card.seen, alike: members, marks: Object.fromEntries(marks), blind: card.blind });
  applyMarks(card, marks, members);
  desk.fresh = false;
}

/** Saves whether these alike `members` are to get the card's labels, and shows it at once. */
export function tick(members, ticked) {
  if (!members.length || refusal) return;
  change("tick", { alike: members, ticked });
  applyTicks(members, ticked);
}

/** Goes to `where`, and leaves this card on the stack `from`. */
export async function travel(from, where, how) {
  const left = desk.card;
  await open(where, how);
  if (left.id !== null && left.id !== desk.card.id) from.push({ ...place(left), seen: left.seen });
}

/** Goes to the next result of a search, or to where Back came from, or to the queue's next. */
export async function next() {
  const found = $("found")?.querySelector("a[rel=next]") ?? $("found")?.querySelector("a[rel=up]");
  if (found) {
    await saved();
    found.click();
    return newView();
  }
  // The server passes over one that another grader has taken up since this one left it.
  await travel(desk.behind, desk.ahead.at(-1), { left_as: desk.ahead.at(-1)?.seen });
  desk.ahead.pop();
}

function claim(where, how) {
  renewedAt = Date.now();
  const { skipped, needed, untested } = desk;
  return api("open", { ...where, queue, screen }, { skip: [...skipped], needed, untested, ...how });
}

function firstAsked(card) {
  const disputed = (option) => card.disputes.includes(option.id);
  const unsettled = (option) => isOpen(option) || isUntested(option) || isContested(card, option);
  return Math.max(card.options.findIndex(queue === "disputes" ? disputed : unsettled), 0);
}

/** Takes a card, and stops the grader if it has changed in a way that they must know of. */
function show(card, news, addedOption) {
  if (card.id !== null) {
    const others = card.options.filter((option) => option.id !== addedOption);
    news = [news, rubricChange(desk.options ?? others, others)].join("\n").trim();
    desk.options = card.options;
  }
  desk.card = card;
  const kept = asked.has("found") && card.id === asked.get("s") ? Object.fromEntries(asked) : {};
  history.replaceState(null, "", address("grade", { ...kept, queue, ...place(card) }));
  if (!news) return;
  $("changed-words").textContent = news;
  if (!$("changed").open) $("changed").showModal();
  newView();
}

/** Fetches new suggestions and others' changes, and renews the claim, unless a command comes between. */
async function refresh() {
  const status = await api("status");
  showStatus(status);
  const [old, before] = [desk.card, commandsRun];
  const due = refusal || renewalIsDue();
  if (!old || pending.length || !isEmpty() || (status.stamp === old.stamp && !due)) return status.busy;
  // Only a renewal writes. At the end of a queue, it also asks whether an answer has come free.
  const claiming = due || old.id === null;
  const card = await (claiming ? claim(unchanged(old), { grouped: old.id === null }) : api("card", { ...unchanged(old), queue }));
  if (before !== commandsRun || !isEmpty()) {
    renewedAt = 0;
    return true;
  }
  const [current, focused] = [old.options[desk.cursor]?.id, $("options").contains(document.activeElement)];
  const arrived = card.id !== old.id;
  desk.cursor = arrived ? firstAsked(card) : Math.max(card.options.findIndex((o) => o.id === current), 0);
  if (refusal) show(card, `Your latest labels were not saved. ${refusal}`);
  else show(card, old.id === null ? "" : cardChange(old, card));
  refusal = null;
  if (arrived) newView();
  draw(card, desk.cursor, queue);
  if (focused || arrived) focusOption(desk.cursor);
  return true;
}

/** Asks four times a second while something is under way, and otherwise every three seconds. */
export async function poll() {
  for (let seen = -1, busy = true, round = 0; ; round++) {
    const active = !document.hidden && (busy || seen !== commandsRun || refusal || round % 12 === 0);
    if (active || (desk.card?.id != null && renewalIsDue())) {
      seen = commandsRun;
      busy = (await refresh().catch(lost)) || pending.length > 0 || !isEmpty();
    }
    await sleep(250);
  }
}

/** A final error means that the submission or the question is gone. */
function lost(error) {
  renewedAt = Date.now();
  if (error.final) {
    note(error.message);
    refusal = null;
  }
  return false;
}

$("changed").addEventListener("close", newView);
addEventListener("pagehide", () => api("leave", { screen }, {}, { keepalive: true }).catch(() => {}));
addEventListener("pageshow", ({ persisted }) => persisted && (renewedAt = 0));
