// Adding and moving the rubric's rows, and keeping the whole form as one draft.
import { newId } from "./api.js";
import { drafts } from "./drafts.js";

const $ = (id) => document.getElementById(id);
const DRAFT = "rubric";
let unsaved = false;

function edited() {
  unsaved = true;
  $("unsaved").textContent = "There are unsaved changes.";
  drafts.set(DRAFT, [...new FormData($("rubric"))].filter(([name]) => !["csrf", "write"].includes(name)));
}

function forget() {
  unsaved = false;
  drafts.delete(DRAFT);
}

function addRow(key) {
  $("rows").insertAdjacentHTML("beforeend", $("blank").innerHTML.replaceAll("KEY", key));
  return $("rows").lastElementChild;
}

function addReference() {
  const box = $("references").appendChild($("references").lastElementChild.cloneNode(true));
  box.control.value = "";
}

/** The draft has the `version` that it began from, so it cannot overwrite a later edit unseen. */
function restore(entries) {
  const typed = new URLSearchParams(entries);
  $("rows").replaceChildren();
  typed.getAll("row").forEach(addRow);
  const references = typed.getAll("references");
  while ($("references").children.length < references.length) addReference();
  for (const field of $("rubric").querySelectorAll("[name]:not([name=csrf], [name=write], [name=row])")) {
    if (field.type === "checkbox") field.checked = typed.has(field.name);
    else field.value = (field.name === "references" ? references.shift() : typed.get(field.name)) ?? "";
  }
  $("restored").hidden = false;
  edited();
}

const actions = {
  add() {
    let last = $("rows").lastElementChild;
    const item = last.querySelector("[name^=item]").value;
    if (last.querySelector("[name^=name]").value) {
      last = addRow(newId());
      last.querySelector("[name^=item]").value = item;
    }
    last.querySelector("[name^=name]").focus();
  },
  "add-reference"() {
    if ($("references").lastElementChild.control.value.trim()) addReference();
    $("references").lastElementChild.control.focus();
  },
  discard() {
    forget();
    location.reload();
  },
};

document.addEventListener("click", ({ target }) => {
  actions[target.id]?.();
  if (!target.dataset.move) return;
  // The neighbour moves, so that the button keeps the focus.
  const row = target.closest("li");
  if (target.dataset.move === "up" && row.previousElementSibling) row.after(row.previousElementSibling);
  if (target.dataset.move === "down" && row.nextElementSibling) row.before(row.nextElementSibling);
  edited();
});

document.addEventListener("keydown", (event) => {
  if (event.key !== "Enter") return;
  if (event.ctrlKey || event.metaKey) return $("rubric").requestSubmit();
  if (!event.target.name?.startsWith("name")) return;
  event.preventDefault();
  const next = event.target.closest("li").nextElementSibling;
  if (next) next.querySelector("[name^=name]").focus();
  else actions.add();
});

document.addEventListener("input", edited);
document.addEventListener("shown", edited); // The form was refused, and is back as it was typed.
document.addEventListener("saved", forget);
addEventListener("beforeunload", (event) => unsaved && event.preventDefault());
if (drafts.get(DRAFT)) restore(drafts.get(DRAFT));
