// Adding and moving the rubric's rows, and a warning before edits are lost.
const form = document.getElementById("rubric");
const rows = document.getElementById("rows");
let added = 0;
let unsaved = false;

function edited() {
  unsaved = true;
  document.getElementById("unsaved").textContent = "There are unsaved changes.";
}

document.getElementById("add").addEventListener("click", () => {
  const item = rows.lastElementChild.querySelector("[name^=item]").value;
  if (rows.lastElementChild.querySelector("[name^=name]").value) {
    const blank = document.getElementById("blank").innerHTML;
    rows.insertAdjacentHTML("beforeend", blank.replaceAll("KEY", `new${++added}`));
    rows.lastElementChild.querySelector("[name^=item]").value = item;
  }
  rows.lastElementChild.querySelector("[name^=name]").focus();
});

document.getElementById("add-reference").addEventListener("click", () => {
  const references = document.getElementById("references");
  if (references.lastElementChild.control.value.trim()) {
    references.append(references.lastElementChild.cloneNode(true));
    references.lastElementChild.control.value = "";
  }
  references.lastElementChild.control.focus();
});

rows.addEventListener("click", ({ target }) => {
  if (!target.dataset.move) return;
  // The neighbour moves, so that the button keeps the focus.
  const row = target.closest("li");
  if (target.dataset.move === "up" && row.previousElementSibling) row.after(row.previousElementSibling);
  if (target.dataset.move === "down" && row.nextElementSibling) row.before(row.nextElementSibling);
  edited();
});

rows.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.ctrlKey || event.metaKey || !event.target.name?.startsWith("name")) return;
  event.preventDefault();
  const next = event.target.closest("li").nextElementSibling;
  if (next) next.querySelector("[name^=name]").focus();
  else document.getElementById("add").click();
});

form.addEventListener("keydown", ({ key, ctrlKey, metaKey }) => {
  if (key === "Enter" && (ctrlKey || metaKey)) form.requestSubmit();
});

if ("unsaved" in form.dataset) edited();
form.addEventListener("input", edited);
form.addEventListener("submit", () => (unsaved = false));
addEventListener("beforeunload", (event) => unsaved && event.preventDefault());
