// Requests to the server, about the page's question.

const csrf = document.querySelector("meta[name=csrf]").content;
export const question = document.body.dataset.q && decodeURIComponent(document.body.dataset.q);
export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

export function address(path, query = {}) {
  const given = Object.entries({ q: question, ...query }).filter(([, value]) => value != null);
  return `${path}?${new URLSearchParams(given)}`;
}

/** A GET, or with a `body` a POST. An error is `final` if trying again cannot help. */
export async function api(name, query, body) {
  const post = body && {
    method: "POST",
    headers: { "Content-Type": "application/json", "X-CSRF-Token": csrf },
    body: JSON.stringify(body),
  };
  let response, answer;
  try {
    const signal = AbortSignal.timeout(90_000);
    response = await fetch(address(`api/${name}`, query), { ...post, signal });
    answer = await response.json();
  } catch {
    throw new Error("The server does not answer.");
  }
  if (response.ok) return answer;
  if (response.status === 403) throw new Error("Open the instructor's link again, in another tab.");
  throw Object.assign(new Error(answer.error), { final: response.status < 500 });
}
