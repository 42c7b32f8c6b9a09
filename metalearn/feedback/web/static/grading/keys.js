// What each key means on the grading screen.

const KEYS = {
  ArrowUp: "up", k: "up", ArrowDown: "down", j: "down",
  y: "yes", n: "no", c: "clear", Backspace: "clear", Delete: "clear", " ": "toggle",
  Enter: "finish", a: "accept", ArrowRight: "skip", s: "skip", ArrowLeft: "back", b: "back",
  u: "undo", x: "split", o: "option", m: "comment", r: "reply", q: "queues", "?": "help",
};

/** The name of a key's command, or the position of its option. */
export function meaning({ key, code, target, shiftKey, altKey, ctrlKey, metaKey }) {
  if (altKey || document.querySelector("dialog[open]") || target.matches(".dispute textarea")) return undefined;
  if (ctrlKey || metaKey) return key === "z" && !shiftKey ? "undo" : undefined;
  if (key === " " && target.closest("a, button, summary, input")) return undefined;
  if (key === "Enter" && target.closest("a, button, summary")) return undefined;
  if (/^Arrow(Up|Down)/.test(key) && target.matches("#left, pre")) return undefined;
  if (code.startsWith("Digit") && key !== "?") return ((Number(code[5]) + 9) % 10) + 10 * shiftKey;
  if (/^\d$/.test(key)) return (Number(key) + 9) % 10;
  return KEYS[key] ?? KEYS[key.toLowerCase()];
}
