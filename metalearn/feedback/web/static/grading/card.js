// Drawing the grading screen from a card, as cards.py describes it.
import { drawGroup, ticked, untickDiffering, watchLines } from "./group.js";
import { isContested, isOpen, lagsBehind } from "./marks.js";
import { drafts, restore } from "../drafts.js";
import { localTimes } from "../page.js";

export const $ = (id) => document.getElementById(id);
export const commentDraft = (id) => `comment ${id}`;
export const signed = (points) => (points ? ` (${points > 0 ? "+" : "−"}${Math.abs(points)})` : "");

const drawn = {};
const button = (name) => document.querySelector(`.actions [data-do=${name}]`);

/** Brings the screen up to date, and leaves alone what has not changed. */
export function draw(card, cursor, queue) {
  const counts = { ...card.waiting, label: card.to_open };
  for (const count of document.querySelectorAll("[data-waiting]")) {
    count.textContent = counts[count.dataset.waiting].toLocaleString();
  }
  $("card").hidden = card.id === null;
  $("empty").hidden = card.id !== null;
  button("accept").disabled = !card.options.some((o) => isOpen(o) && o.model?.suggestion != null);
  button("accept").hidden = Boolean(card.blind);
  button("finish").disabled = card.id === null;
  drawParts(card);
  if (card.id === null) return;

  button("finish").firstChild.textContent = finishing(card, queue);
  drawGroup(card);
  $("unsent").hidden = !drafts.get(commentDraft(card.id));
  const layout = JSON.stringify(card.options.map((o) => [o.id, o.item, o.name, o.points]));
  if (drawn.layout !== layout) build(card.options);
  drawn.layout = layout;
  rows().forEach((row, i) => fill(row, card, card.options[i], i === cursor));
  // The server works out the score, so it is out of date from a key press until the next refresh.
  $("score").classList.toggle("stale", card.stamp === null);
}

/** Puts in the HTML that the server wrote. A reply that is being typed outlasts that. */
function drawParts(card) {
  const typing = document.activeElement.dataset.draft;
  const moved = drawn.id !== card.id;
  for (const [name, html] of Object.entries(card.html)) {
    if (drawn[name] === html && !moved) continue;
    $(name).innerHTML = drawn[name] = html;
    localTimes($(name));
    if (name === "alike") watchLines();
  }
  restore($("disputes"));
  if (typing) [...$("disputes").querySelectorAll("textarea")].find((box) => box.dataset.draft === typing)?.focus();
  if (!moved) return;
  for (const pane of [$("left"), $("right"), document.scrollingElement]) pane.scrollTop = 0;
  untickDiffering(card);
  drawn.id = card.id;
}

function finishing(card, queue) {
  if (queue === "disputes") return card.disputes.length ? "Reply" : "Next";
  if (card.holder) return "Next";
  const open = card.options.some(isOpen);
  const members = ticked(card).filter((member) => open || lagsBehind(card, member));
  const rest = "The rest are no";
  if (members.length) return `${open ? rest : "The same"} for ${members[1] ? `all ${members.length + 1}` : "both"}, next`;
  return open ? `${rest}, next` : "Next";
}

export function focusOption(cursor) {
  if (document.querySelector("dialog[open]")) return;
  // In a narrow window the options stand below the answer, which must stay in view.
  const preventScroll = $("right").offsetTop > $("left").offsetTop;
  ($("empty").hidden ? rows()[cursor] : $("empty"))?.focus({ preventScroll });
}

export const rows = () => [...$("options").querySelectorAll(".option")];

function build(options) {
  const parts = options.flatMap((option, i) => {
    const row = $("row").content.firstElementChild.cloneNode(true);
    row.querySelector("kbd").textContent = i < 20 ? `${i < 10 ? "" : "⇧"}${(i + 1) % 10}` : "";
    row.querySelector(".name").textContent = option.name + signed(option.points);
    if (option.item === (options[i - 1]?.item ?? "")) return [row];
    return [element("h2", option.item || "Other"), row];
  });
  if (!parts.length) parts.push(element("p", "The rubric is empty. Add options as you read."));
  $("options").replaceChildren(...parts);
  const items = new Set(options.map((option) => option.item).filter(Boolean));
  $("items").replaceChildren(...[...items].map((item) => element("option", item)));
}

function fill(row, card, option, current) {
  const suggested = option.mark === null && !option.untested ? (option.verdict ?? option.model?.suggestion) : null;
  const view = row.querySelector(".view");
  const state = option.mark === null ? "not checked" : option.mark ? "yes" : "no";
  row.tabIndex = current ? 0 : -1;
  row.dataset.mark = option.mark;
  row.toggleAttribute("data-disputed", card.disputes.includes(option.id));
  view.textContent = option.mark === null ? evidence(option) : provenance(option);
  view.classList.toggle("open", isContested(card, option) || (option.mark === null && suggested !== false));
  row.ariaLabel = `${option.name}: ${state}. ${view.textContent}`;
  for (const button of row.querySelectorAll("button")) {
    button.disabled = Boolean(card.holder);
    button.ariaPressed = button.value === String(option.mark);
    button.classList.toggle("suggested", suggested != null && button.value === String(suggested));
  }
}

const testSays = (verdict) => `its test ${verdict ? "fails" : "passes"}`;

function provenance({ mark, by, verdict }) {
  return [by && `by ${by}`, verdict === !mark && `but ${testSays(verdict)}`].filter(Boolean).join(", ");
}

function evidence({ verdict, untested, model }) {
  if (untested) return "its test has no result";
  if (verdict !== null) return testSays(verdict);
  if (!model) return "";
  if (model.decision !== null) return `suggests ${model.decision ? "yes" : "no"}`;
  if (model.probability === null) return model.reason;
  const percent = Math.min(Math.max(Math.round(100 * model.probability), 1), 99);
  return [model.reason, `${percent}% yes`].filter(Boolean).join(" · ");
}

export function element(tag, textContent) {
  return Object.assign(document.createElement(tag), { textContent });
}
