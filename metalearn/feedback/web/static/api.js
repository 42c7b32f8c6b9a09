// Requests to the server, about the page's question.

export const PATIENCE_MS = 20_000;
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

/** The response, and its text. An error, here and below, is `final` if trying again cannot help. */
export async function request(url, options, patience = PATIENCE_MS) {
  try {
    const response = await fetch(url, { ...options, signal: patience ? AbortSignal.timeout(patience) : null });
    const text = await response.text();
    if (response.status < 502) return [response, text]; // The higher ones are a proxy's.
  } catch {}
  throw new Error("The server does not answer.");
}

export const refusal = (words) => Object.assign(new Error(words), { final: true });

/** What the server says of a failed request. A proxy's refusal is not JSON. */
export function errorIn(response, text) {
  const words = response.headers.get("Content-Type") === "application/json" && JSON.parse(text).error;
  if (response.status === 403 && words) return `${words} Do that in another tab, and keep this one open.`;
  return words || `The request was refused, with status ${response.status}.`;
}

/** A GET, or with a `body` a POST, which the server carries out once for each `writeId`. */
export async function api(name, query, body, { writeId, keepalive } = {}) {
  const headers = { "Content-Type": "application/json", "X-CSRF-Token": csrf };
  if (writeId) headers["X-Write-Id"] = writeId;
  const post = body && { method: "POST", headers, body: JSON.stringify(body), keepalive };
  const [response, text] = await request(address(`api/${name}`, query), post);
  if (response.ok) return JSON.parse(text);
  const words = errorIn(response, text);
  throw response.status === 403 || response.status >= 500 ? new Error(words) : refusal(words);
}
