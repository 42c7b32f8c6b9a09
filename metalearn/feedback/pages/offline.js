// Saves the page's form as a file, since there is no server to send it to.
const form = document.querySelector("form");

function advise(words) {
  for (const advice of document.querySelectorAll(".send span")) advice.textContent = words;
}

function save() {
  const fields = Object.fromEntries([...new FormData(form)].filter(([, value]) => value));
  if (Object.keys(fields).every((name) => name === "seen")) return advise("Choose Agree, Disagree or a rating first.");
  const { token, student } = form.dataset;
  const saved = new Date().toISOString();
  const file = JSON.stringify({ format: "metalearn responses 2", token, saved, fields });
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([file]));
  link.download = `responses-${student.replace(/[^\w@-]/g, "_")}.json`;
  link.click();
  advise(`Now send ${link.download} to your instructor, and to nobody else.`);
}

form?.addEventListener("submit", (event) => {
  event.preventDefault();
  save();
});
