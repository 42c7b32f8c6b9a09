// Requests to the server, about the page's question.

const PATIENCE_MS = 20_000;
const csrf = document.querySelector("meta[name=csrf]").content;
export const question = document.body.dataset.q && decodeURIComponent(document.body.dataset.q);
export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
/** `crypto.randomUUID` is missing where a page comes over plain HTTP. */
export const newId = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

/** A list in `query` repeats its name, and null leaves it out. */
export function address(path, query = {}) {
  const pairs = Object.entries({ q: question, ...query }).flatMap(([name, values]) =>
    [values ?? []].flat().map((value) => [name, value]),
  );
  return `${path}?${new URLSearchParams(pairs)}`;
}

/**
 * A GET, or with a `body` a POST, which the server carries out once for each `writeId`.
 * An error is `final` if trying again cannot help.
 */
export async function api(name, query, body, { writeId, keepalive } = {}) {
  const headers = { "Content-Type": "application/json", "X-CSRF-Token": csrf };
  if (writeId) headers["X-Write-Id"] = writeId;
  const post = body && { method: "POST", headers, body: JSON.stringify(body), keepalive };
  let response, answer;
  try {
    const signal = AbortSignal.timeout(PATIENCE_MS);
    response = await fetch(address(`api/${name}`, query), { ...post, signal });
    answer = await response.json();
  } catch {
    throw new Error("The server does not answer.");
  }
  if (response.ok) return answer;
  if (response.status === 403) throw new Error("Open the instructor's link again, in another tab.");
  throw Object.assign(new Error(answer.error), { final: response.status < 500 });
}
