// The page's state, and what each key and click does to it.

import * as api from "./api.js";
import { drawDetails, drawHeader } from "./details.js";
import { byId, colour, counted, darkScheme, element } from "./dom.js";
import * as filters from "./filters.js";
import { drawFold } from "./fold.js";
import { List } from "./list.js";
import { FUSED, PERIOD_DM, Scatter } from "./scatter.js";

const POLL_MS = 3000;
const AUDIT_STEP = 100;
const AHEAD = 2;
const TABS = ["queue", "clusters", "audit"];
const TONES = { accept: "new", review: "possible" };

const state = {
  tab: "queue",
  queue: null, // As /api/queue gives it.
  rows: [], // All that this tab holds,
  listed: [], // and those that pass the filters.
  row: null, // The chosen one,
  shown: null, // and the candidate on show: that one, or another member of its source.
  filed: null, // That candidate with its file's own fold, while that is on show.
  auditSize: AUDIT_STEP,
};

// Actions run one after another, so that a quick hand always labels the plot that its last key brought up.
let pending = Promise.resolve();
const act = (action) => (...values) => {
  pending = pending.then(() => action(...values)).then(() => report(null), report);
};

function report(error) {
  byId("error").hidden = !error;
  byId("error").textContent = error?.message ?? "";
}

const reviewer = () => byId("reviewer").value.trim();
const labelsOf = (row) => Object.entries(state.queue.labels[row.key] ?? {});
const labelOf = (row) => labelsOf(row).find(([name]) => name === reviewer())?.[1];
const titleOf = (label) => state.queue.classes.find(({ name }) => name === label)?.title ?? label;
const tagOf = (row) => labelOf(row) && element("span", { class: `tag label ${labelOf(row)}` }, titleOf(labelOf(row)));

const list = new List(act(choose), tagOf);
const scatter = new Scatter(byId("scatter"), act(choose), act(filterBy));

function filterBy(limits) {
  filters.write(limits);
  return refilter();
}

async function loadQueue() {
  state.queue = await api.request("queue");
  api.forgetCandidates();
  byId("folder").textContent = state.queue.folder;
  document.title = `${state.queue.folder} – pulsar-sifter`;
}

/** Fill the tab, and show the candidate `id` if it is there. */
async function loadRows(id) {
  if (state.tab === "queue") state.rows = state.queue.sources;
  else if (state.tab === "audit") state.rows = await api.request(`audit?size=${state.auditSize}`);
  else {
    const rows = await api.request(filters.read().scope && id ? `space?around=${encodeURIComponent(id)}` : "space");
    state.rows = rows.sort((a, b) => b.score - a.score);
  }
  document.body.dataset.tab = state.tab;
  for (const button of byId("tabs").children) button.setAttribute("aria-current", button.dataset.tab === state.tab);
  applyFilters();
  const wanted = id && (await api.candidate(id).catch(() => null));
  const row = wanted && rowOf(wanted);
  await (row ? choose(row, id) : chooseFirst());
}

const rowOf = ({ id, key }) => state.listed.find((row) => (state.tab === "queue" ? row.key === key : row.id === id));
const chooseFirst = () => choose(state.listed.find((row) => !labelOf(row)) ?? state.listed[0]);

function applyFilters() {
  state.listed = state.rows.filter(filters.matcher(labelOf));
  list.show(state.listed);
  const byCluster = state.tab === "clusters" && filters.read().scope;
  const kinds = state.tab === "queue" ? ["new", "possible", "interference", "known"] : ["accept", "review", "reject"];
  const tones = Object.fromEntries(kinds.map((kind) => [kind, colour(TONES[kind] ?? kind)]));
  const toneOf = (row) =>
    byCluster && row.cluster >= 0 ? `hsl(${(row.cluster * 137.5) % 360} 65% 48%)` : tones[row.status ?? row.verdict];
  scatter.show(state.tab === "clusters" ? FUSED : PERIOD_DM, state.rows, state.listed, toneOf);
  const legend = [...(byCluster || state.tab === "audit" ? [] : kinds), "outlier"];
  const note = byCluster ? "A colour for each cluster. " : state.tab === "audit" ? "A random sample of the rejects. " : "";
  const isPartial = state.tab === "clusters" && !byCluster && state.queue.earlier_verdicts;
  const models = isPartial ? "Only the newest model's candidates are placed. " : "";
  byId("legend").replaceChildren(note, models, ...legend.flatMap((kind) => [element("span", { class: kind }, kind), " "]));
}

async function refilter() {
  applyFilters();
  await (state.listed.includes(state.row) ? choose(state.row, state.shown.id) : chooseFirst());
}

async function choose(row, id = row?.id) {
  state.shown = row ? await api.candidate(id) : null;
  if (state.filed?.id !== id) state.filed = null;
  state.row = row;
  draw();
  const next = state.listed.indexOf(row) + 1;
  const fetchAhead = () => state.listed.slice(next, next + AHEAD).forEach(({ id }) => api.candidate(id));
  requestAnimationFrame(() => setTimeout(fetchAhead)); // After this one is on the screen.
}

function draw() {
  const { shown, row, queue } = state;
  history.replaceState(null, "", `#${new URLSearchParams({ tab: state.tab, ...filters.read(), id: shown?.id ?? "" })}`);
  list.choose(row);
  scatter.choose(row);
  drawCounts();
  byId("empty").hidden = Boolean(shown);
  for (const button of byId("keys").querySelectorAll("[data-label]")) {
    button.disabled = !shown;
    button.setAttribute("aria-pressed", Boolean(shown) && labelOf(shown) === button.dataset.label);
  }
  byId("as-filed").setAttribute("aria-pressed", Boolean(state.filed));
  if (shown) {
    const { facts, refinement, findings, panels, missing } = state.filed ?? shown;
    const plotted = { ...shown, facts, refinement, findings, asFiled: Boolean(state.filed) };
    drawHeader(plotted, tagOf(shown));
    drawDetails(plotted, otherLabels(shown), queue.has_catalogue, act((id) => choose(row, id)));
    drawFold(byId("fold"), panels, missing);
  } else {
    byId("empty").textContent = whyEmpty();
    byId("details").replaceChildren();
  }
  document.body.dataset.shown = shown?.id ?? "";
}

/** In words: other reviewers' labels, and those that members had before a better one arrived. */
function otherLabels(shown) {
  const others = labelsOf(shown).filter(([name]) => name !== reviewer());
  const earlier = (shown.source?.rows ?? []).flatMap(({ id }) => labelsOf({ key: id }));
  return [
    ...others.map(([name, label]) => `${name}: ${titleOf(label)}`),
    ...earlier.map(([name, label]) => `${name}: ${titleOf(label)}, before a better detection arrived`),
  ];
}

function whyEmpty() {
  const { queue, rows, tab } = state;
  if (queue.behind && !rows.length) return "Grouping the candidates into sources…";
  if (!queue.candidates) return "No candidates yet. They will appear here as a run stores them.";
  if (!rows.length) return tab === "audit" ? "Nothing was rejected." : "Every candidate was rejected. Try “Audit rejects”.";
  const { scope, ...set } = filters.read();
  return Object.keys(set).length ? "Nothing passes these filters." : "Nothing to review: every source is a known pulsar.";
}

function drawCounts() {
  const { queue, rows, listed, tab } = state;
  const toReview = queue.sources.filter((source) => source.status !== "known");
  const done = toReview.filter(labelOf).length;
  const known = queue.sources.length - toReview.length;
  const parts = [counted(queue.candidates, "candidate"), `${known} known`, `${done} of ${counted(toReview.length, "source")} labelled`];
  if (queue.earlier_verdicts) parts.splice(1, 0, `${queue.earlier_verdicts.toLocaleString("en")} by an earlier model`);
  byId("summary").textContent = [...(queue.behind ? ["updating…"] : []), ...parts].join("  ·  ");
  Object.assign(byId("progress"), { max: toReview.length || 1, value: done });
  const noun = { queue: "source", clusters: "candidate", audit: "sampled reject" }[tab];
  byId("count").textContent = `${listed.length.toLocaleString("en")} of ${counted(rows.length, noun)}`;
}

function move(step) {
  const row = state.listed[state.listed.indexOf(state.row) + step];
  return row && choose(row);
}

function moveMember(step) {
  const members = state.shown?.source?.rows ?? [];
  const member = members.at((members.findIndex(({ id }) => id === state.shown.id) + step) % members.length);
  return member && choose(state.row, member.id);
}

async function toggleAsFiled() {
  if (!state.shown) return;
  state.filed = state.filed ? null : await api.asFiled(state.shown.id);
  draw();
}

async function giveLabel({ name, title, is_pulsar }) {
  const { shown, row, listed, queue } = state;
  if (!shown) return;
  const label = { reviewer: reviewer(), candidate: shown.id, label: name, best: shown.source?.id };
  await api.request("labels", label).catch((error) => {
    byId("saved").textContent = `Not saved: ${shown.name}`;
    throw new Error(`Not saved. ${error.message}`);
  });
  const isReset = is_pulsar === null;
  const others = labelsOf(shown).filter(([who]) => who !== reviewer());
  queue.labels[shown.key] = Object.fromEntries(isReset ? others : [...others, [reviewer(), name]]);
  const next = listed[listed.indexOf(row) + 1] ?? listed.find((other) => !labelOf(other));
  byId("saved").textContent = `${isReset ? "Reset" : `Saved as ${title}`}: ${shown.name}${next ? "" : ". That was the last."}`;
  if (filters.read().label) applyFilters();
  if (!isReset && state.listed.includes(next)) await choose(next);
  else await refilter();
}

async function undo() {
  const { candidate, labels } = await api.request("undo", { reviewer: reviewer() });
  state.queue.labels = labels;
  byId("saved").textContent = candidate ? "Undid your last label." : "Nothing to undo.";
  applyFilters();
  const undone = candidate && (await api.candidate(candidate).catch(() => null));
  if (undone) byId("saved").textContent = `Undid your label of ${undone.name}`;
  await (undone && rowOf(undone) ? choose(rowOf(undone), candidate) : refilter());
}

function bindKeys() {
  const actions = new Map();
  function button(keys, title, action, attributes = {}) {
    for (const key of keys) actions.set(key.toLowerCase(), act(action));
    return element("button", { ...attributes, onclick: act(action) }, element("kbd", {}, keys[0]), title);
  }
  byId("keys").append(
    ...state.queue.classes.map((label) =>
      button([label.key], label.title, () => giveLabel(label), { class: label.name, "data-label": label.name }),
    ),
    element("hr"),
    button(["A", "ArrowLeft"], "Previous", () => move(-1)),
    button(["D", "ArrowRight"], "Next", () => move(1)),
    button(["W"], "Member up", () => moveMember(-1)),
    button(["S"], "Member down", () => moveMember(1)),
    button(["F"], "As filed", toggleAsFiled, { id: "as-filed" }),
    button(["Z"], "Undo", undo),
  );
  addEventListener("keydown", (event) => {
    const key = event.key.toLowerCase();
    if (event.target.matches("input")) {
      if (key !== "escape" && key !== "enter") return;
      event.preventDefault();
      event.target.blur();
    } else if (event.altKey || ((event.ctrlKey || event.metaKey) && key !== "z")) {
      return; // The browser's own.
    } else if (key === "/") {
      event.preventDefault();
      filters.form.elements.text.focus();
    } else if (actions.has(key)) {
      event.preventDefault();
      if (!event.repeat || /^(a|d|arrow.*)$/.test(key)) actions.get(key)(); // A held key moves, but labels only once.
    }
  });
}

function bindControls() {
  const reload = () => loadRows(state.shown?.id);
  filters.form.onsubmit = (event) => event.preventDefault();
  filters.form.onreset = () => setTimeout(act(reload));
  filters.form.oninput = ({ target }) => {
    if (target.matches("select")) target.blur();
    act(target.name === "scope" ? reload : refilter)();
  };
  const change = (changes) => act(() => Object.assign(state, changes()) && reload());
  for (const button of byId("tabs").children) button.onclick = change(() => ({ tab: button.dataset.tab }));
  byId("more").onclick = change(() => ({ auditSize: state.rows.length + AUDIT_STEP }));
  byId("reviewer").onchange = act(() => {
    localStorage.setItem(`reviewer:${state.queue.reviewer}`, reviewer());
    return refilter();
  });
  new ResizeObserver(() => state.shown && draw()).observe(byId("sheet"));
  darkScheme.onchange = act(refilter);
}

/** Take in a running night's new sources, without changing the plot under the reviewer's hand. */
async function catchUp() {
  await loadQueue();
  if (!state.shown) return loadRows();
  const shown = await api.candidate(state.shown.id);
  if (state.tab === "queue") state.rows = state.queue.sources;
  applyFilters();
  await choose(rowOf(shown) ?? state.row, shown.id);
}

async function poll(failedLast = false) {
  let failed = false;
  try {
    const { stamp, behind } = await api.request("state");
    if (failedLast) report(null);
    state.queue.behind = behind;
    drawCounts();
    if (stamp !== state.queue.stamp) act(catchUp)();
  } catch (error) {
    failed = true;
    report(error);
  }
  setTimeout(poll, POLL_MS, failed);
}

act(async () => {
  const { tab, id, ...saved } = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  await loadQueue();
  const classes = state.queue.classes.filter((label) => label.is_pulsar !== null);
  filters.form.elements.label.append(...classes.map(({ name, title }) => element("option", { value: name }, title)));
  filters.write(saved);
  byId("reviewer").value = localStorage.getItem(`reviewer:${state.queue.reviewer}`) || state.queue.reviewer;
  state.tab = TABS.includes(tab) ? tab : "queue";
  bindKeys();
  bindControls();
  setTimeout(poll, POLL_MS);
  await loadRows(id);
})();
