// What all the instructor's pages do: the model's banner, local times, tables, drafts and forms.
import { api, newId, sleep } from "./api.js";
import { restore } from "./drafts.js";
import { showProblem } from "./forms.js";
import { isEmpty, sendUnsent } from "./outbox.js";

const banner = document.getElementById("model");
let touched = false;

export function showStatus({ message, progress, failed }) {
  const [words, bar] = banner.children;
  if (words.textContent !== message) words.textContent = message;
  banner.hidden = !message;
  banner.classList.toggle("bad", failed);
  bar.hidden = failed;
  if (progress === null) bar.removeAttribute("value");
  else bar.value = progress;
}

export function localTimes(root) {
  for (const time of root.querySelectorAll("time")) {
    const style = { dateStyle: "medium", timeStyle: "short" };
    time.textContent = new Date(time.dateTime).toLocaleString([], style);
  }
}

async function followModel() {
  const reload = document.querySelector("[data-reload]");
  let busy = "busy" in banner.dataset || reload;
  while (busy) {
    await sleep(500);
    const status = await api("status").catch(() => null);
    if (status) showStatus(status);
    busy = status?.busy ?? true;
  }
  if (!reload?.isConnected) return;
  const href = reload.dataset.reload || location.href;
  // A new page would take away the cursor, any ticks and a chosen file.
  if (!touched && isEmpty()) return location.replace(href);
  reload.replaceChildren("The model has finished. ", Object.assign(document.createElement("a"), { href, textContent: "Refresh the page" }));
}

/** On a phone, a table of the class `stacks` shows its column's name beside each cell. */
function nameCells(table) {
  const heads = [...table.tHead.rows[0].cells].map((cell) => cell.firstChild?.textContent.trim() ?? "");
  for (const cell of table.querySelectorAll("tbody td")) cell.dataset.name ??= heads[cell.cellIndex];
}

document.addEventListener("input", () => (touched = true));
document.addEventListener("focusin", ({ target }) => target.matches("[data-select]") && target.select());

// [ and ] step through the results of a search.
document.addEventListener("keydown", (event) => {
  const relation = { "[": "prev", "]": "next" }[event.key];
  const typing = event.target.matches("input, textarea, select");
  if (relation && !typing && !event.metaKey) document.querySelector(`#found [rel=${relation}]`)?.click();
});

document.addEventListener("change", ({ target: input }) => {
  if (!input.dataset.limit) return;
  const size = [...input.files].reduce((total, file) => total + file.size, 0);
  const limit = Number(input.dataset.limit);
  input.setCustomValidity(size > limit - 1e5 ? `The limit is ${limit / 1e6} MB.` : "");
  input.reportValidity();
});

// The second click of a double click may land on what the first has brought: another page, answer or
// dispute. Only buttons that write nothing, and are often pressed in a row, take it.
function ignoreSecondClick(event) {
  if (event.detail < 2 || !event.target.closest("button:not([data-key], [data-move], [data-do=back], [data-do=skip])")) return;
  event.preventDefault();
  event.stopPropagation();
}
addEventListener("click", ignoreSecondClick, { capture: true });

// Back may show a page as it was left. Its forms then make new writes, and do not repeat the old.
addEventListener("pageshow", ({ persisted }) => {
  if (persisted) for (const field of document.getElementsByName("write")) field.value = newId();
});

function prepare() {
  localTimes(document);
  restore(document);
  document.querySelectorAll("table.stacks").forEach(nameCells);
  // The grading screen follows it by itself, and the server tells nobody who has not given a name.
  if (!document.getElementById("card") && document.querySelector(".who")) followModel();
}
document.addEventListener("shown", prepare);
prepare();
sendUnsent().catch(({ message }) => {
  showProblem(document.querySelector("main").firstElementChild, `Labels that were on their way when you left the grading screen were not saved. ${message}`);
});
