// What a reviewer can say of the fold on show. Each of these acts on what was on the screen, or is refused.

import { openContactSheet } from "./contact.js";
import { byId, counted } from "./dom.js";
import { advance, relist, show, showMember } from "./listing.js";
import { changed, isOpen, own, reviewer, state, view } from "./state.js";

const REFUSAL_MS = 5000;
const NAME = /^(?:[^\p{C}\p{Z}]| ){1,80}$/u;

let refusals = 0;
let refusalTimer = null;

/** Refusals are shown apart from the last label, so that the next key does not wipe them. */
export function refuse(why) {
  const toast = byId("refused");
  refusals += 1;
  toast.textContent = `${refusals > 1 ? `${refusals} presses were ignored` : "Ignored"}: ${why}`;
  toast.hidden = false;
  clearTimeout(refusalTimer);
  refusalTimer = setTimeout(() => ([toast.hidden, refusals] = [true, 0]), REFUSAL_MS);
}

function canSave() {
  if (!state.queue.writable) refuse("this folder is read-only.");
  else if (!NAME.test(reviewer())) refuse("give your name as the reviewer first.");
  else return true;
  return false;
}

/** The fold that was on the screen when the event happened. If there was none, the event is refused. */
function seenAt(event) {
  const { wanted, shown, drawn, queue } = state;
  const { top, bottom } = byId("sheet").getBoundingClientRect();
  if (!wanted) refuse("no candidate is on show.");
  else if (!shown || drawn?.id !== wanted || drawn.since > event.timeStamp) refuse("the plot was not on the screen yet.");
  else if (bottom < 0 || top > innerHeight) refuse("the plot is out of sight.");
  else return { ...shown, best: queue.sources.find(({ key }) => key === shown.key)?.id ?? shown.best };
  return null;
}

function said(entry, remark = "") {
  state.said = { entry, remark };
  changed();
}

export function giveLabel({ name, title, is_pulsar }, event) {
  const fold = canSave() && seenAt(event);
  if (!fold) return;
  const { reviews } = state;
  const isReset = is_pulsar === null;
  const wasOpen = !state.row || isOpen(state.row);
  const entry = reviews.label(reviewer(), [fold], name, `${isReset ? "unlabelled" : title}: ${fold.name}`);
  const standing = own(reviews.ofSource(fold.key));
  if (standing && standing.id !== fold.id && standing.label !== name) {
    said(entry, `The source stays ${reviews.titleOf(standing.label)}, by your label on ${standing.name}.`);
  } else said(entry, standing || isReset ? "" : "That marks this member alone, not its source.");
  if (isReset) relist();
  else if (!standing && view() === "queue" && state.row) showMember(fold.best);
  else advance(!wasOpen);
}

export function likeThisOne(event) {
  const fold = seenAt(event);
  if (!fold) return;
  return openContactSheet(fold, (rows, { name, title }) => {
    if (!canSave()) return;
    said(state.reviews.label(reviewer(), rows, name, `${title}: ${counted(rows.length, "fold")} like ${fold.name}`));
    if (state.row && !isOpen(state.row)) advance(false);
  });
}

export function toggleSplit(event) {
  const fold = canSave() && seenAt(event);
  if (!fold) return;
  const apart = !state.reviews.isSplit(fold.id);
  if (apart && !(fold.source?.members > 1)) return refuse("this fold is not one of several members.");
  said(state.reviews.split(reviewer(), fold, apart, `${apart ? "a source of its own" : "free to join a source"}: ${fold.name}`));
}

/** Returns whether the note was taken. */
export function addNote(text, event) {
  const fold = canSave() && seenAt(event);
  if (fold) said(state.reviews.note(reviewer(), fold, text, `a note: ${fold.name}`));
  return Boolean(fold);
}

export function removeNote(action) {
  if (canSave()) said(state.reviews.removeNote(reviewer(), state.shown, action, `removing a note: ${state.shown.name}`));
}

export function undo() {
  if (!canSave()) return;
  const entry = state.reviews.undo(reviewer());
  said(entry, entry ? "" : "Nothing to undo in this tab. To change an earlier label, choose its fold and label it again.");
  if (!entry) return;
  show(entry.folds[0]);
  relist(false);
}
