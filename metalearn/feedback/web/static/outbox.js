// Labels on their way to the server: sent one at a time, in order, until each is acknowledged.
import { api, sleep } from "./api.js";

export class Outbox {
  #waiting = [];
  #watchers = [];
  #failure = null;

  /** `show` gets words and whether they are bad news. `refused` gets why a label was dropped. */
  constructor(show, refused) {
    Object.assign(this, { show, refused });
    addEventListener("beforeunload", (event) => this.empty || event.preventDefault());
  }

  get empty() {
    return !this.#waiting.length;
  }

  add(card, marks) {
    if (this.#waiting.push([{ s: card.id }, { answer: card.answer, marks }]) === 1) this.#send();
  }

  /** Resolves once everything is saved, and rejects as soon as anything fails. */
  async drained() {
    if (this.#failure) throw this.#failure;
    if (!this.empty) await new Promise((resolve, reject) => this.#watchers.push({ resolve, reject }));
  }

  async #send() {
    let dropped = null;
    this.show("Saving…", false);
    while (!this.empty) {
      try {
        await api("label", ...this.#waiting[0]);
      } catch (error) {
        this.#failure = new Error(error.final ? error.message : "Wait until your labels are saved.");
        for (const { reject } of this.#watchers.splice(0)) reject(this.#failure);
        if (!error.final) {
          this.show(`Not saved. ${error.message} Trying again…`, true);
          await sleep(1000);
          continue;
        }
        dropped = error;
      }
      this.#waiting.shift();
    }
    this.#failure = null;
    this.show(dropped ? "Not saved" : "Saved", Boolean(dropped));
    if (dropped) this.refused(dropped);
    for (const { resolve } of this.#watchers.splice(0)) resolve();
  }
}
