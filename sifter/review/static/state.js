// What the page holds. Whatever changes it calls `changed`, and the next frame draws it.

import { byId } from "./dom.js";

export const TABS = ["queue", "clusters", "audit"];

export const FINISHED = "That was the last: all in this list are labelled. A goes back to it, and Z undoes.";

export const state = {
  queue: null, // As /api/queue gives it.
  reviews: null,
  tab: "queue",
  filters: Object.fromEntries(TABS.map((tab) => [tab, {}])), // Each tab has its own.
  text: "", // While there is a search, its results take the place of the tab's rows.
  fetched: null, // The rows of any view but the queue, once they are here.
  rows: [], // All that the view holds,
  listed: [], // and those that pass the filters.
  row: null, // The chosen one. There is none if the candidate on show is not in the list.
  wanted: null, // The id of the candidate that is to be on show,
  shown: null, // and that candidate, once it is here.
  filed: null, // The same with its file's own fold, while that is on show.
  drawn: null, // The `id` of the fold on the screen, and the time `since` which it has been there.
  blank: "Loading…", // What the stage says while no candidate is wanted.
  arrivals: new Set(), // The keys of sources that have come, or got a better member or another night, and have not been looked at.
  said: null, // The reviewer's last `entry`, and any `remark` on it.
  errors: new Map(), // By what failed.
};

export const view = () => (state.text ? "search" : state.tab);
export const reviewer = () => byId("reviewer").value.trim();

/** A row of the queue is a source, and any other is one fold. */
export const rowKey = (row) => (view() === "queue" ? row.key : row.id);
export const marksOf = (row) => (view() === "queue" ? state.reviews.ofSource(row.key) : state.reviews.ofFold(row.id));
export const own = (marks) => marks.find((mark) => mark.reviewer === reviewer());
export const isOpen = (row) => !own(marksOf(row));

let drawer = null;
let isDue = false;

export function onChange(draw) {
  drawer = draw;
}

export function changed() {
  if (isDue || !drawer) return;
  isDue = true;
  requestAnimationFrame(() => {
    isDue = false;
    drawer();
  });
}

export function report(what, error) {
  if (error) state.errors.set(what, error.message);
  else if (!state.errors.delete(what)) return;
  changed();
}
