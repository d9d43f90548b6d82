// The page's address holds the view, its filters and the candidate on show, so that links and Back work.

import { state, TABS } from "./state.js";

// The address changes at once, so that a reload keeps the place. But browsers limit how often the history may change.
// So after so many changes in so short a time, as when a key is held down, each waits and only the last is written.
const [MOST_CHANGES, RECENT_MS, SETTLE_MS] = [40, 10_000, 250];

let written = null;
let writtenAt = [];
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
    writtenAt = writtenAt.filter((time) => time > performance.now() - RECENT_MS);
    const wait = writtenAt.length < MOST_CHANGES ? 0 : writtenAt.at(-1) + SETTLE_MS - performance.now();
    if (wait > 0) return void (timer = setTimeout(writeAddress, wait));
    history[written && written !== place ? "pushState" : "replaceState"](null, "", hash);
    writtenAt.push(performance.now());
  }
  written = place;
}
