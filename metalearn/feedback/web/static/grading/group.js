// The alike answers on a card: which are ticked, and which of their lines have been in view.
import { differs } from "./marks.js";

const section = document.getElementById("alike");
const boxes = () => [...section.querySelectorAll(".member")];
/** The ids of those that came with labels of their own, which stay unless they are ticked. */
const differing = new Set();
const unseen = new Set();
// The margin stands for the bar of buttons, which covers the bottom of a narrow window.
const watcher = new IntersectionObserver(
  (entries) => entries.forEach((entry) => entry.isIntersecting && unseen.delete(entry.target)),
  { rootMargin: `0px 0px -${document.querySelector(".actions").offsetHeight}px 0px` },
);

/** The alike answers that are to get the card's labels. */
export const ticked = (card) => card.alike.filter(({ id, holder, unticked }) => !holder && !unticked && !differing.has(id));

/** Call it when the section's HTML has been replaced. */
export function watchLines() {
  watcher.disconnect();
  unseen.clear();
  for (const line of section.querySelectorAll(".listing > *")) {
    unseen.add(line);
    watcher.observe(line);
  }
}

/** Call it when a card arrives. */
export function untickDiffering(card) {
  differing.clear();
  for (const member of card.alike) if (differs(card, member)) differing.add(member.id);
}

export function drawGroup(card) {
  section.hidden = !card.alike.length;
  boxes().forEach((box, i) => {
    const member = card.alike[i];
    const checked = ticked(card).includes(member);
    Object.assign(box.querySelector("input"), { checked, disabled: Boolean(member.holder) });
    box.querySelector(".differs").hidden = !differs(card, member);
  });
}

export const memberAt = (card, input) => card.alike[boxes().indexOf(input.closest(".member"))];

export function applyTicks(members, on) {
  for (const member of members) {
    member.unticked = !on;
    differing.delete(member.id);
  }
}

/** Scrolls to the first line of a ticked answer that has not been in view, if there is one. */
export function showUnseen() {
  const line = [...unseen].find((each) => each.closest(".member").querySelector("input").checked);
  unseen.delete(line);
  line?.scrollIntoView({ block: "start" });
  return Boolean(line);
}
