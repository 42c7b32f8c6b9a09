// Saves the page's forms as a file, since there is no server to send them to.
const save = document.getElementById("save");
const advice = document.getElementById("advice");
save.addEventListener("click", () => {
  const forms = [...document.forms].map((form) => ({
    ...Object.fromEntries(new URLSearchParams(form.getAttribute("action"))),
    fields: Object.fromEntries([...new FormData(form)].filter(([, value]) => value)),
  }));
  if (!forms.some((form) => Object.keys(form.fields).length)) {
    advice.textContent = "Choose Agree, Disagree or a rating first.";
    return;
  }
  const { format, token, student } = save.dataset;
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([JSON.stringify({ format, token, forms })]));
  link.download = `responses-${student.replace(/[^\w@-]/g, "_")}.json`;
  link.click();
  advice.textContent = `Now send ${link.download} to your instructor, and to nobody else.`;
});
