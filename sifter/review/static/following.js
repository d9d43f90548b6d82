// Keep up with a running night and with other reviewers, without changing the plot under the reviewer's hand.

import * as api from "./api.js";
import * as filters from "./filters.js";
import { chooseFirst, fetchWanted, relist } from "./listing.js";
import { changed, own, report, state, view } from "./state.js";

const POLL_MS = 2000;
const SOON_MS = 300;

let timer = null;
let isAsking = false;
let isWantedSoon = false;

export function offerSightings(rows) {
  const seen = rows.flatMap((row) => row.seen);
  filters.offer("night", seen.map(([night]) => night));
  filters.offer("beam", seen.map(([, beam]) => beam));
}

/** Ask soon, as after a label. A quick run of labels makes one request. */
export function followSoon() {
  if (isAsking) isWantedSoon = true;
  else follow(SOON_MS);
}

export function follow(afterMs = POLL_MS) {
  clearTimeout(timer);
  timer = setTimeout(async () => {
    [isAsking, isWantedSoon] = [true, false];
    await catchUp().then(() => report("server", null), (error) => report("server", error));
    isAsking = false;
    follow(isWantedSoon ? SOON_MS : POLL_MS);
  }, afterMs);
}

async function catchUp() {
  const { reviews, queue } = state;
  const { stamp, revision, folder_id, ...now } = await api.request("state");
  if (folder_id !== queue.folder_id) throw new Error("The server now shows another result folder. Reload to see that one.");
  if (Object.entries(now).some(([name, value]) => queue[name] !== value)) changed();
  Object.assign(queue, now);
  reviews.outbox.send();
  const settled = reviews.settled();
  if (stamp !== queue.stamp) {
    const [fresh] = await Promise.all([api.request("queue"), fetchWanted()]);
    state.queue = fresh;
    reviews.take(fresh.reviews, settled);
    noteArrivals(queue, fresh);
    offerSightings(fresh.sources);
  } else if (revision !== reviews.stored.revision || settled.length) {
    const stored = await api.request("reviews");
    if (stored.stamp !== queue.stamp) return followSoon();
    reviews.take(stored, settled);
  } else return;
  relist();
  if (view() === "queue" && !state.wanted && state.blank === null) chooseFirst();
}

/** A first grouping brings no arrivals: nothing was there before it. */
function noteArrivals(before, now) {
  const nightsOf = new Map(before.sources.map(({ id, nights }) => [id, nights])); // By the best member.
  const isNews = ({ id, nights }) => !nightsOf.has(id) || nights > nightsOf.get(id);
  const isWaiting = ({ key, status }) => status !== "known" && !own(state.reviews.ofSource(key));
  const isNew = (row) => row.id !== state.wanted && (state.arrivals.has(row.key) || (before.candidates && isNews(row)));
  state.arrivals = new Set(now.sources.filter((row) => isNew(row) && isWaiting(row)).map(({ key }) => key));
}
