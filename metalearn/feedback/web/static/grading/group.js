// The alike answers on a card: which are ticked, and which of their lines have been in view.
import { differs } from "./marks.js";

const section = document.getElementById("alike");
const boxes = () => [...section.querySelectorAll(".member")];
const apart = new Set();
const unseen = new Set();
// The margin stands for the bar of buttons, which covers the bottom of a narrow window.
const watcher = new IntersectionObserver(
  (entries) => entries.forEach((entry) => entry.isIntersecting && unseen.delete(entry.target)),
  { rootMargin: `0px 0px -${document.querySelector(".actions").offsetHeight}px 0px` },
);

/** The alike answers that are to get the card's labels. */
export const ticked = (card) => card.alike.filter(({ id, holder }) => !holder && !apart.has(id));

/** Call it when the section's HTML has been replaced. */
export function watchLines() {
  watcher.disconnect();
  unseen.clear();
  for (const line of section.querySelectorAll(".listing > *")) {
    unseen.add(line);
    watcher.observe(line);
  }
}

/** Call it when a card arrives. Labels that an alike answer has of its own stay, unless it is ticked. */
export function untickDiffering(card) {
  for (const member of card.alike) if (differs(card, member)) apart.add(member.id);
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

export function toggleMember(card, input) {
  const { id } = card.alike[boxes().indexOf(input.closest(".member"))];
  if (!apart.delete(id)) apart.add(id);
}

export function splitOrJoin(card) {
  const together = ticked(card).length > 0;
  for (const { id } of card.alike) apart[together ? "add" : "delete"](id);
}

/** Scrolls to the first line of a ticked answer that has not been in view, if there is one. */
export function showUnseen() {
  const line = [...unseen].find((each) => each.closest(".member").querySelector("input").checked);
  unseen.delete(line);
  line?.scrollIntoView({ block: "start" });
  return Boolean(line);
}
