// Writes on their way to the server: sent one at a time, in order, until each is answered.
// Each keeps its id through its retries, so one whose reply was lost is not carried out twice.
import { api, newId, sleep } from "../api.js";

export class Outbox {
  #waiting = [];
  #sending = Promise.resolve();

  /** `show` gets words, and whether they are bad news. */
  constructor(show) {
    this.show = show;
    addEventListener("beforeunload", (event) => this.empty || event.preventDefault());
  }

  get empty() {
    return !this.#waiting.length;
  }

  /** Resolves with the reply. If a write is refused, so are those behind it, which built on it. */
  send(name, query, body) {
    return new Promise((resolve, reject) => {
      const request = [name, query, structuredClone(body), { writeId: newId() }];
      if (this.#waiting.push({ request, resolve, reject }) === 1) this.#sending = this.#sendAll();
    });
  }

  /** Resolves once every write has been carried out or refused. */
  drained() {
    return this.#sending;
  }

  async #sendAll() {
    this.show("Saving…", false);
    while (!this.empty) {
      try {
        const reply = await api(...this.#waiting[0].request);
        this.#waiting.shift().resolve(reply);
      } catch (error) {
        if (error.final) {
          for (const { reject } of this.#waiting.splice(0)) reject(error);
          return this.show("Not saved", true);
        }
        this.show(`Not saved yet. ${error.message} Trying again…`, true);
        await sleep(1000);
      }
    }
    this.show("Saved", false);
  }
}
