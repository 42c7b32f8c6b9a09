// What all the instructor's pages do: the model's banner, local times, and careful forms.
import { api, sleep } from "./api.js";

const banner = document.getElementById("model");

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
  if (reload) location.replace(reload.dataset.reload || location.href);
}

async function drawMap(box) {
  try {
    let answer;
    while (!(answer = await api("map")).html) await sleep(500);
    box.innerHTML = answer.html;
  } catch (error) {
    box.textContent = error.message;
  }
}

for (const input of document.querySelectorAll("[data-limit]")) {
  input.addEventListener("change", () => {
    const size = [...input.files].reduce((total, file) => total + file.size, 0);
    const limit = Number(input.dataset.limit);
    input.setCustomValidity(size > limit - 1e5 ? `The limit is ${limit / 1e6} MB.` : "");
    input.reportValidity();
  });
}

document.addEventListener("submit", (event) => {
  const { target, submitter } = event;
  if (target.dataset.confirm && !confirm(target.dataset.confirm)) return event.preventDefault();
  if (!submitter?.dataset.busy) return;
  const { textContent } = submitter;
  Object.assign(submitter, { textContent: submitter.dataset.busy, disabled: true });
  addEventListener("pagehide", () => Object.assign(submitter, { textContent, disabled: false }));
});

localTimes(document);
if (document.getElementById("map")) drawMap(document.getElementById("map"));
// The grading screen follows it by itself, and the server tells nobody who has not given a name.
if (!document.getElementById("card") && document.querySelector(".who")) followModel();
