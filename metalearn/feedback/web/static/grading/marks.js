// Rules about a card's labels, as cards.py describes a card. Nothing here touches the page.

/** Whether it is tied to a test that has no verdict yet, so that no default may settle it. */
export const isUntested = (option) => option.mark === null && option.untested;
export const isOpen = (option) => option.mark === null && !option.left_to_test && !option.untested;
export const copiesDiffer = (card, option) => seenOf(card, option).length > 1;
const seenOf = (shown, option) => (Object.hasOwn(shown.seen, option.id) ? shown.seen[option.id] : []);
const hasChosenRival = (card, option) => card.options.some((o) => o.mark && option.rivals.includes(o.id));

/** Whether labels contradict each other on this option, so that no default may settle it. */
export const isContested = (card, option) =>
  option.mark === null ? copiesDiffer(card, option) : option.mark && hasChosenRival(card, option);

/** Whether an alike answer lacks one of the card's labels. */
export const lagsBehind = (card, member) =>
  card.options.some((o) => o.mark !== null && String(seenOf(member, o)) !== String(o.mark));

/** Whether an alike answer has been labelled as the card is, so that a correction is for it too. */
export const follows = (card, member) => card.options.some((o) => o.mark !== null) && !lagsBehind(card, member);

/** Whether an alike answer has a label that the card has not. */
export const differs = (card, member) =>
  card.options.some((o) => seenOf(member, o).some((mark) => mark !== o.mark));

/** A mark for each open option for which `choose` returns one. The likeliest rival wins. */
export function marksForRest(card, choose) {
  const marks = new Map();
  const likeliest = (a, b) => (b.model?.probability ?? 0) - (a.model?.probability ?? 0);
  const open = card.options.filter((o) => isOpen(o) && !copiesDiffer(card, o));
  for (const option of open.sort(likeliest)) {
    const value = choose(option);
    const beaten = hasChosenRival(card, option) || option.rivals.some((id) => marks.get(id));
    if (value != null) marks.set(option.id, value && !beaten);
  }
  return marks;
}

/** Gives the card and `members` the `marks`, as the server will once the write arrives. */
export function applyMarks(card, marks, members) {
  const refused = card.options.flatMap((option) => (marks.get(option.id) ? option.rivals : []));
  const all = new Map([...refused.map((id) => [id, false]), ...marks]);
  for (const option of card.options) {
    if (all.has(option.id)) Object.assign(option, { mark: all.get(option.id), by: null });
  }
  const seen = Object.fromEntries([...all].map(([id, mark]) => [id, mark === null ? [] : [mark]]));
  for (const shown of [card, ...members]) shown.seen = { ...shown.seen, ...seen };
}

/** In words, how the options of `fresh` differ from those that the grader knows, or "". */
export function rubricChange(known, fresh) {
  const layout = (options) => JSON.stringify(options.map((o) => [o.id, o.item, o.name, o.rivals]));
  if (layout(known) === layout(fresh)) return "";
  const moved = fresh.flatMap((o, i) => (o.id === known[i]?.id && o.name === known[i].name ? [] : [`${i + 1} is now “${o.name}”`]));
  const gone = known.filter((old) => !fresh.some((o) => o.id === old.id)).map((o) => `“${o.name}” is removed`);
  return ["The rubric was changed.", ...[...moved, ...gone].slice(0, 10)].join("\n");
}

/** In words, what someone else has done to the card since it was drawn, or "". */
export function cardChange(old, fresh) {
  const texts = (card) => String([card, ...card.alike].map((shown) => shown.answer));
  const labels = (card) => JSON.stringify([card, ...card.alike].map((s) => card.options.map((o) => seenOf(s, o))));
  if (old.answer !== fresh.answer) return "An import has replaced this answer with another text.";
  if (texts(old) !== texts(fresh)) return "An import has replaced one of the alike answers.";
  if (fresh.holder) return old.holder ? "" : `${fresh.holder} has taken over this answer.`;
  if (old.holder || old.layout !== fresh.layout || labels(old) === labels(fresh)) return "";
  return "The labels of this answer were changed elsewhere.";
}
