// The rows of each view, and the reviewer's place among them.

import * as api from "./api.js";
import { matcher } from "./filters.js";
import { changed, FINISHED, isOpen, marksOf, own, report, rowKey, state, view } from "./state.js";

const AHEAD = 16;
const AUDIT_STEP = 100;
const RETRY_MS = 1500;

const places = new Map(); // The key of the row that was last chosen in each view.
let loads = 0; // Only the latest request for rows counts.

/** Rejects that someone has put in a tier come first. They are in no source, so the grouping does not list them. */
function queueRows() {
  const { order, moved, rescued } = state.reviews.stored;
  const sources = new Map(state.queue.sources.map((row) => [row.key, row]));
  return [
    ...rescued.map((row) => ({ ...row, status: "rescued", members: 1 })),
    ...order.filter((key) => sources.has(key)).map((key) => ({ ...sources.get(key), moved: key in moved })),
  ];
}

/** Make the list again. With `keepPlace`, the chosen row stays where it is even if it now belongs elsewhere. */
export function relist(keepPlace = true) {
  const [before, chosen] = [state.listed, state.row];
  state.rows = view() === "queue" ? queueRows() : (state.fetched?.rows ?? []);
  const labels = { own: (row) => own(marksOf(row))?.label, all: marksOf, hasTier: state.reviews.hasTier };
  state.listed = state.rows.filter(matcher(state.text ? {} : state.filters[state.tab], view() === "queue", labels));
  const current = state.shown ?? chosen;
  state.row = current && rowOf(current);
  if (keepPlace && chosen && (!state.row || chosen.pinned || !isInSameBand(chosen, state.row))) pin(chosen, before, current);
  changed();
}

const rowOf = (candidate) => state.listed.find((row) => rowKey(row) === rowKey(candidate)) ?? null;
const isInSameBand = (a, b) => a.status === b.status && a.moved === b.moved;

/** Put the chosen row back in front of the first of those that followed it and have not moved. */
function pin(chosen, before, current) {
  const others = state.listed.filter((row) => row !== state.row);
  const indices = new Map(others.map((row, index) => [rowKey(row), index]));
  const hasStayed = (old) => indices.has(rowKey(old)) && isInSameBand(old, others[indices.get(rowKey(old))]);
  const follower = before.slice(before.indexOf(chosen) + 1).find(hasStayed);
  state.row = { ...(state.rows.find((row) => rowKey(row) === rowKey(current)) ?? chosen), pinned: true };
  others.splice(follower ? indices.get(rowKey(follower)) : others.length, 0, state.row);
  state.listed = others;
}

/** Fetch the view's rows, then show the candidate `id`, or else the first that is open. */
export async function loadView(id) {
  const load = ++loads;
  Object.assign(state, { fetched: null, row: null });
  relist(false);
  if (id) show(id);
  else showNothing(state.text ? "Searching…" : "Loading…");
  if (view() !== "queue") {
    try {
      const fetched = await fetchRows(id);
      if (load !== loads) return;
      state.fetched = fetched;
    } catch (error) {
      if (load !== loads) return;
      if (!error.status) setTimeout(() => load === loads && loadView(state.wanted), RETRY_MS);
      return report("rows", error);
    }
    relist(false);
  }
  report("rows", null);
  if (!id && !state.wanted) chooseFirst();
  fetchAhead();
}

async function fetchRows(id) {
  if (state.text) return api.request(`search?${new URLSearchParams({ text: state.text })}`);
  if (state.tab === "audit") {
    const [sample, labelled] = await Promise.all([sampleRejects(""), api.request("audited")]);
    return withLabelled(sample, labelled);
  }
  const rows = await api.request(state.filters.clusters.scope && id ? `space?around=${encodeURIComponent(id)}` : "space");
  return { rows: rows.sort((a, b) => b.score - a.score) };
}

function sampleRejects(after) {
  const { night } = state.filters.audit;
  return api.request(`audit?${new URLSearchParams({ size: AUDIT_STEP, after, ...(night && { night }) })}`);
}

/** Rejects that were labelled earlier stay in the audit, after the sample and not counted in it. */
function withLabelled(sample, labelled) {
  const { night } = state.filters.audit;
  const sampled = new Set(sample.map(({ id }) => id));
  const earlier = labelled.filter(({ id, seen }) => !sampled.has(id) && (!night || seen[0][0] === night));
  return { sample, labelled, rows: [...sample, ...earlier] };
}

export async function sampleMore() {
  const fetched = state.fetched;
  if (!fetched?.sample) return;
  const more = await sampleRejects(fetched.sample.at(-1)?.id ?? "");
  if (state.fetched !== fetched) return;
  state.fetched = withLabelled([...fetched.sample, ...more], fetched.labelled);
  relist();
  if (!state.wanted) chooseFirst();
}

export function choose(row, id = row.id) {
  state.row = row;
  places.set(view(), rowKey(row));
  want(id);
}

export function chooseFirst() {
  const row = state.text ? state.listed[0] : (state.listed.find(isOpen) ?? state.listed[0]);
  if (row) choose(row);
  else showNothing(null);
}

/** Show a candidate whether or not it is in the list. */
export function show(id) {
  state.row = null;
  want(id);
}

/** Without `words`, the stage says why the list is empty. */
export function showNothing(words) {
  Object.assign(state, { row: null, wanted: null, shown: null, filed: null, blank: words });
  changed();
}

function want(id) {
  if (id !== state.wanted) state.filed = null;
  Object.assign(state, { wanted: id, shown: null });
  report("candidate", null);
  report("command", null);
  if (api.cached(id)) receive(api.cached(id));
  if (state.shown?.stamp !== state.queue.stamp) fetchWanted();
  fetchAhead();
  changed();
}

/** This also brings the source of a candidate that is on show up to date. Its plot stays the same. */
export async function fetchWanted() {
  const id = state.wanted;
  if (!id) return;
  try {
    const candidate = await api.fetchCandidate(id);
    if (state.wanted === id) receive(candidate);
  } catch (error) {
    if (state.wanted !== id || state.shown) return;
    if (error.status === 404) showNothing(error.message);
    else setTimeout(() => state.wanted === id && !state.shown && fetchWanted(), RETRY_MS);
    report("candidate", error);
  }
}

function receive(candidate) {
  const isFirst = !state.shown;
  Object.assign(state, { wanted: candidate.id, shown: candidate });
  state.row ??= rowOf(candidate);
  if (candidate.id === candidate.best && isFirst) state.arrivals.delete(candidate.key);
  report("candidate", null);
  fetchAhead();
  changed();
}

/** The next row, the members on either side, then the rows that a label or a step would come to. */
function fetchAhead() {
  const next = state.listed.indexOf(state.row) + 1;
  const open = [];
  for (let index = next; index < state.listed.length && open.length < AHEAD; index++) {
    if (isOpen(state.listed[index])) open.push(state.listed[index]);
  }
  const rows = [open[0], memberAt(1), memberAt(-1), ...open, ...state.listed.slice(Math.max(next - 2, 0), next + AHEAD)];
  api.fetchAhead(rows.filter(Boolean).map(({ id }) => id));
}

/** From outside the list, either direction returns to the place where it was left. */
export function move(step) {
  const isResuming = step > 0 && !state.wanted;
  const left = () => state.listed.find((row) => rowKey(row) === places.get(view())) ?? state.listed[0];
  const row = state.row ? state.listed[state.listed.indexOf(state.row) + step] : (isResuming && state.listed.find(isOpen)) || left();
  if (row) choose(row);
}

function memberAt(step) {
  const members = state.shown?.source?.rows ?? [];
  return members.at((members.findIndex(({ id }) => id === state.shown.id) + step) % members.length);
}

export function showMember(id) {
  if (view() === "queue" && state.row) choose(state.row, id);
  else show(id);
}

export function moveMember(step) {
  const member = memberAt(step);
  if (member) showMember(member.id);
}

/** Go on after a label: to the next row that is open, or to the very next if labels are being gone over again. */
export function advance(isGoingOver) {
  const after = state.listed.slice(state.listed.indexOf(state.row) + 1);
  const next = (isGoingOver && state.row && after[0]) || after.find(isOpen) || state.listed.find(isOpen);
  if (next) choose(next);
  else showNothing(FINISHED);
  if (state.filters[state.tab].label) relist();
}
