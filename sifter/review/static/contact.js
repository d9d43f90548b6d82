// "Like this one": a contact sheet of similar sources, to dismiss together after a look.

import * as api from "./api.js";
import { byId, counted, element, fixed, milliseconds } from "./dom.js";
import { drawThumbnail } from "./fold.js";
import { own, state } from "./state.js";
import { labelTags, nameTags } from "./tags.js";

const IN_SIGHT_SHARE = 0.6;

export const contactSheet = byId("contact");
let tiles = [];
let onDismiss = null;

/** A tile can be ticked only once its plot has been drawn and in sight. Those that are alike are then ticked at once. */
function makeTile(row, watcher) {
  const { reviews } = state;
  const canvas = element("canvas");
  const box = element("input", { type: "checkbox", disabled: "", onclick: (event) => event.detail && box.blur() });
  const words = `${milliseconds(row.period_s)} ms · DM ${fixed(row.dm, 1)} · S/N ${fixed(row.snr, 1)}`;
  const caption = element("span", {}, box, words, labelTags(reviews.ofSource(row.key)), nameTags(row));
  const node = element("label", { class: "tile", title: row.name }, canvas, caption);
  const isSuggested = row.alike && row.status !== "known" && !reviews.isBelieved(row.key) && !own(reviews.ofSource(row.key));
  const draw = ({ panels, missing }) => {
    drawThumbnail(canvas, panels, missing);
    watcher.observe(node);
  };
  Promise.resolve(api.cached(row.id) ?? api.fetchCandidate(row.id)).then(draw, ({ message }) => drawThumbnail(canvas, {}, message));
  return { row, node, box, isSuggested, since: Infinity };
}

function noteSeen(entries, watcher) {
  for (const { target, intersectionRatio } of entries) {
    const tile = tiles.find(({ node }) => node === target);
    if (!tile || intersectionRatio < IN_SIGHT_SHARE) continue;
    watcher.unobserve(target);
    tile.since = performance.now();
    Object.assign(tile.box, { disabled: false, checked: tile.isSuggested });
  }
  count();
}

function count() {
  const ticked = tiles.filter(({ box }) => box.checked).length;
  byId("ticked").textContent = `${ticked} of ${counted(tiles.length, "fold")} ticked. Click a plot to change that.`;
}

/** `dismiss` is given the ticked rows, and the class. */
export async function openContactSheet(fold, dismiss) {
  const opened = (tiles = []);
  onDismiss = dismiss;
  byId("tiles").replaceChildren();
  byId("ticked").textContent = "Looking…";
  contactSheet.showModal();
  contactSheet.focus();
  const others = await api.alike(fold.id).catch((error) => {
    contactSheet.close();
    throw error;
  });
  if (tiles !== opened) return;
  const watcher = new IntersectionObserver(noteSeen, { threshold: IN_SIGHT_SHARE });
  tiles = [{ ...fold, alike: true }, ...others].map((row) => makeTile(row, watcher));
  byId("tiles").replaceChildren(...tiles.map(({ node }) => node));
  count();
}

export function dismissTicked(kind, event) {
  const rows = tiles.filter(({ box, since }) => box.checked && since <= event.timeStamp).map(({ row }) => row);
  if (!rows.length) return (byId("ticked").textContent = "Nothing is ticked, so nothing was labelled.");
  contactSheet.close();
  onDismiss(rows, kind);
}

contactSheet.onchange = count;
byId("close-contact").onclick = () => contactSheet.close();
