// The page's address holds the view, its filters and the candidate on show, so that links and Back work.

import { state, TABS } from "./state.js";

const SETTLE_MS = 250; // Browsers limit how often the history may change, so a burst of changes makes one entry.

let written = null;
let writtenAt = -Infinity;
let timer = null;

export function readAddress() {
  const { tab, id, text = "", ...filters } = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  clearTimeout(timer);
  written = null;
  return { tab: TABS.includes(tab) ? tab : "queue", id: id?.trim(), text, filters };
}

/** Another candidate, view or search is a new entry in the history. A change of filters alone replaces the last. */
export function writeAddress() {
  const { tab, filters, text, wanted, shown, blank } = state;
  clearTimeout(timer);
  if (wanted ? !shown : blank?.endsWith("…") || state.errors.has("candidate")) return; // It has not settled.
  const hash = `#${new URLSearchParams({ tab, ...filters[tab], ...(text && { text }), ...(wanted && { id: wanted }) })}`;
  const place = JSON.stringify(text ? [wanted, "search"] : [wanted, tab]);
  if (hash !== location.hash) {
    const wait = writtenAt + SETTLE_MS - performance.now();
    if (wait > 0) return void (timer = setTimeout(writeAddress, wait));
    history[written && written !== place ? "pushState" : "replaceState"](null, "", hash);
    writtenAt = performance.now();
  }
  written = place;
}
