// Every write on its way to the server: sent one at a time, in order, until each is answered.
// Each keeps its id through its retries, so one whose reply was lost is not carried out twice.
import { api, newId, question, sleep } from "./api.js";
import { unsent } from "./drafts.js";

const SLOW_MS = 2000;
/** Only these outlive their page. Each says what it saw, so it is refused if it has gone stale. */
const KEPT = ["label", "tick"];
const waiting = [];
let sending = Promise.resolve();

function show(textContent, className = "") {
  Object.assign(document.getElementById("saved"), { textContent, className });
}

/**
 * Calls `attempt`, with the number of its failures so far, until it gives a reply or a final error.
 * If a write is refused, so are those of its `chain` behind it, which built on it.
 */
export function send(attempt, chain = null, kept = null) {
  return new Promise((resolve, reject) => {
    if (waiting.push({ attempt, chain, kept, resolve, reject, failures: 0 }) === 1) sending = sendAll();
  });
}

/** `send` for a call of the API, with its body as it is now. */
export function write(name, query, body, chain) {
  const call = [name, { q: question, ...query }, structuredClone(body), { writeId: newId() }];
  return send(() => api(...call), chain, KEPT.includes(name) && call);
}

/**
 * Sends the labels that were still waiting when their page was left. Gives their replies.
 * They are not kept a second time, or one that the server always fails on would block every page.
 */
export function sendUnsent() {
  const chain = newId();
  return Promise.all(unsent.take().map((call) => send(() => api(...call), chain)));
}

export const isEmpty = () => !waiting.length;

/** Resolves once every write has been carried out or refused. */
export async function drained() {
  while (waiting.length) await sending;
}

async function sendAll() {
  let refused = false;
  show("Saving…");
  while (waiting.length) {
    const [first] = waiting;
    const slow = setTimeout(show, SLOW_MS, "Not saved yet. Waiting for the server…", "late");
    try {
      const reply = await first.attempt(first.failures++).finally(() => clearTimeout(slow));
      waiting.shift().resolve(reply);
    } catch (error) {
      if (!error.final) {
        show(`Not saved yet. ${error.message} Trying again…`, "bad late");
        await sleep(1000);
        continue;
      }
      refused = true;
      for (const each of waiting.filter((each) => each === first || (first.chain && each.chain === first.chain))) {
        waiting.splice(waiting.indexOf(each), 1);
        each.reject(error);
      }
    }
  }
  if (refused) show("Not saved", "bad");
  else show("Saved");
}

addEventListener("beforeunload", (event) => isEmpty() || event.preventDefault());
addEventListener("pagehide", () => unsent.add(waiting.map((each) => each.kept).filter(Boolean)));
