// Drawing the grading screen from a card, as cards.py describes it.
import { localTimes } from "./page.js";

export const $ = (id) => document.getElementById(id);
export const isDeferred = (option) => option.mark === null && option.model?.decision == null;

let drawn = {};

/** Brings the screen up to date, and leaves alone what has not changed. */
export function draw(card, cursor, finishing) {
  for (const count of document.querySelectorAll("[data-waiting]")) {
    count.textContent = card.waiting[count.dataset.waiting].toLocaleString();
  }
  const [person, model, deferred] = ["person", "model", "deferred"].map((name) =>
    card.progress[name].toLocaleString(),
  );
  const percent = Math.floor(100 * card.progress.decided);
  const share = percent ? ` · ${percent}% of unlabelled options decided` : "";
  $("progress").textContent = `${person} by a person · ${model} by the model · ${deferred} to go${share}`;
  $("card").hidden = card.id === null;
  $("empty").hidden = card.id !== null;
  const button = (name) => document.querySelector(`.actions [data-do=${name}]`);
  button("accept").disabled = !card.options.some((o) => o.mark === null && !isDeferred(o));
  button("accept").hidden = Boolean(card.blind);
  button("finish").disabled = card.id === null;
  if (card.id === null) return;

  button("finish").firstChild.textContent = finishing;
  for (const [name, html] of Object.entries(card.html)) {
    if (drawn[name] === html) continue;
    $(name).innerHTML = drawn[name] = html;
    localTimes($(name));
  }
  if (drawn.id !== card.id) $("left").scrollTop = 0;
  drawn.id = card.id;
  $("dispute").hidden = !card.disputes.length;

  const layout = JSON.stringify(card.options.map((o) => [o.id, o.item, o.name, o.points]));
  if (drawn.layout !== layout) build(card.options);
  drawn.layout = layout;
  rows().forEach((row, i) => fill(row, card, card.options[i], i === cursor));
  const score = card.options.reduce((sum, o) => sum + (o.mark ? o.points : 0), card.base_points);
  const scored = card.options.some((option) => option.points);
  $("score").textContent = scored ? `Score by the labels: ${Number(score.toFixed(6))}` : "";
}

export function focusOption(cursor) {
  if (document.querySelector("dialog[open]")) return;
  ($("empty").hidden ? rows()[cursor] : $("empty"))?.focus();
}

export const rows = () => [...$("options").querySelectorAll(".option")];

function build(options) {
  const parts = options.flatMap((option, i) => {
    const row = $("row").content.firstElementChild.cloneNode(true);
    const points = option.points ? ` (${option.points > 0 ? "+" : "−"}${Math.abs(option.points)})` : "";
    row.querySelector("kbd").textContent = i < 20 ? `${i < 10 ? "" : "⇧"}${(i + 1) % 10}` : "";
    row.querySelector(".name").textContent = option.name + points;
    if (option.item === (options[i - 1]?.item ?? "")) return [row];
    return [element("h2", option.item || "Other"), row];
  });
  if (!parts.length) parts.push(element("p", "The rubric is empty. Add options as you read."));
  $("options").replaceChildren(...parts);
  const items = new Set(options.map((option) => option.item).filter(Boolean));
  $("items").replaceChildren(...[...items].map((item) => element("option", item)));
}

function fill(row, card, option, current) {
  const suggested = option.mark === null ? option.model?.decision : null;
  const view = row.querySelector(".view");
  const state = option.mark === null ? "not checked" : option.mark ? "yes" : "no";
  row.tabIndex = current ? 0 : -1;
  row.dataset.mark = option.mark;
  row.toggleAttribute("data-disputed", card.disputes.some(([, id]) => id === option.id));
  view.textContent = option.mark === null ? modelsView(option.model) : option.by ? `by ${option.by}` : "";
  view.classList.toggle("open", isDeferred(option));
  row.ariaLabel = `${option.name}: ${state}. ${view.textContent}`;
  for (const button of row.querySelectorAll("button")) {
    button.ariaPressed = button.value === String(option.mark);
    button.classList.toggle("suggested", suggested != null && button.value === String(suggested));
  }
}

function modelsView(model) {
  if (!model) return "";
  if (model.decision !== null) return `suggests ${model.decision ? "yes" : "no"}`;
  if (model.probability === null) return model.reason;
  const percent = Math.min(Math.max(Math.round(100 * model.probability), 1), 99);
  return `${model.reason} · ${percent}% yes`;
}

function element(tag, textContent) {
  return Object.assign(document.createElement(tag), { textContent });
}
