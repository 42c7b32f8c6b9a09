// Sending a page's forms through the outbox, and showing what the server answers.
//
// The page stays until every write is answered, so a server that hangs or refuses takes nothing away.
import { PATIENCE_MS, errorIn, refusal, request } from "./api.js";
import { draftName, drafts, fieldsIn } from "./drafts.js";
import { isEmpty, send } from "./outbox.js";

/** What is to be shown once the outbox is empty: the first refusal, or else the last reply. */
let outcome = null;

async function post(url, body, failures) {
  const upload = [...body.values()].some((value) => value instanceof File && value.name);
  const options = { method: "POST", body, headers: { "X-Outbox": "1" } };
  // A view may be slow, and each retry waits for it at the server. A file may have gone from the disk.
  const [response, text] = await request(url, options, upload ? 0 : PATIENCE_MS * 2 ** failures).catch((error) => {
    throw upload ? refusal(`${error.message} Choose the file again, and send it.`) : error;
  });
  const page = new DOMParser().parseFromString(text, "text/html");
  if (response.ok) return { address: response.headers.get("Location"), page };
  throw Object.assign(refusal(errorIn(response, text)), { page: page.querySelector("main") && page });
}

async function submit(form, submitter) {
  const [url, body] = [form.getAttribute("action"), new FormData(form, submitter)];
  const typed = fieldsIn(form).map((field) => [draftName(field), field.value]);
  const [focused, words] = [document.activeElement, submitter?.textContent];
  function unlock() {
    form.inert = false;
    if (submitter?.dataset.busy) submitter.textContent = words;
  }

  form.inert = true;
  if (submitter?.dataset.busy) submitter.textContent = submitter.dataset.busy;
  addEventListener("pagehide", unlock);
  try {
    const reply = await send((failures) => post(url, body, failures));
    for (const draft of typed) drafts.saved(...draft);
    form.dispatchEvent(new Event("saved", { bubbles: true }));
    if (!(outcome instanceof Error)) outcome = reply;
  } catch (error) {
    unlock();
    focused.focus();
    if (!(outcome instanceof Error)) outcome = error;
    if (!error.page) showProblem(form, error.message);
  }
  if (!isEmpty()) return;
  if (outcome.address) location.assign(outcome.address);
  else if (outcome.page) showPage(outcome.page);
  outcome = null;
}

export function showProblem(where, textContent) {
  const notice = Object.assign(document.createElement("p"), { className: "notice bad typed refused", role: "alert", textContent });
  where.before(notice);
  notice.scrollIntoView({ block: "nearest" });
}

/** Shows a preview, or a form that was refused, under the present address. */
function showPage(page) {
  const present = [...document.querySelectorAll("link")].map((link) => link.getAttribute("href"));
  document.head.append(...[...page.querySelectorAll("link")].filter((link) => !present.includes(link.getAttribute("href"))));
  document.title = page.title;
  document.querySelector("main").replaceWith(page.querySelector("main"));
  document.dispatchEvent(new Event("shown"));
  // Where the focus goes, a screen reader reads.
  const first = document.querySelector("main [role=alert]") ?? document.querySelector("main h1");
  first.tabIndex = -1;
  first.focus();
  scrollTo(0, 0);
}

document.addEventListener("submit", (event) => {
  const { target: form, submitter } = event;
  const leaving = form.getAttribute("action") === "sign-out" && drafts.any();
  const question = leaving ? "Signing out deletes what you have typed and not saved. Sign out?" : (submitter?.dataset.confirm ?? form.dataset.confirm);
  if (question && !confirm(question)) return event.preventDefault();
  if (leaving) drafts.clear();
  if (!form.querySelector("[name=write]")) return; // It writes nothing.
  event.preventDefault();
  for (const notice of document.querySelectorAll(".refused")) notice.remove();
  if (!form.inert) submit(form, submitter);
});
