// Start the page, and say what each key and control does.

import { readAddress } from "./address.js";
import * as api from "./api.js";
import { byId, darkScheme, element } from "./dom.js";
import { draw } from "./draw.js";
import * as filters from "./filters.js";
import { follow, followSoon, offerSightings } from "./following.js";
import { attempt, bindKeys } from "./keys.js";
import { addNote, giveLabel, likeThisOne, toggleSplit, undo } from "./labelling.js";
import { List } from "./list.js";
import { choose, chooseFirst, loadView, move, moveMember, relist, sampleMore, show, showNothing } from "./listing.js";
import { Reviews } from "./reviews.js";
import { Scatter } from "./scatter.js";
import { changed, onChange, reviewer, state, TABS } from "./state.js";

const TYPING_MS = 150;
const RETRY_MS = 2000;

let typing = null;

/** Go to a tab or a search, with the candidate `id` on show. */
function go({ tab = state.tab, text = "", id }) {
  clearTimeout(typing);
  Object.assign(state, { tab, text });
  if (byId("text").value.trim() !== text) byId("text").value = text;
  filters.write(tab, state.filters[tab]);
  state.filters[tab] = filters.read(tab);
  loadView(id).then(() => offerSightings(state.rows));
}

function goToAddress() {
  const address = readAddress();
  if (location.hash) state.filters[address.tab] = address.filters;
  go(address);
}

/** The candidate on show stays if it passes the new filters. */
function refilter() {
  const [before, now] = [state.filters[state.tab], filters.read(state.tab)];
  state.filters[state.tab] = now;
  if (state.tab === "audit") return go({});
  if (now.scope !== before.scope) return go({ id: state.wanted });
  relist(false);
  if (!state.row) chooseFirst();
}

function filterBy(limits) {
  filters.write(state.tab, { ...state.filters[state.tab], ...limits });
  refilter();
}

function pick(row) {
  choose(state.listed.find(({ id }) => id === row.id) ?? row);
  byId("stage").scrollIntoView({ block: "nearest" });
}

async function toggleAsFiled() {
  const { shown, filed } = state;
  const fetched = shown && !filed ? await api.asFiled(shown.id) : null;
  if (state.wanted === shown?.id) state.filed = fetched;
  changed();
}

function showArrival() {
  const { id } = state.queue.sources.find(({ key }) => state.arrivals.has(key));
  if (state.tab === "queue" && !state.text) show(id);
  else go({ tab: "queue", id });
}

function bindCommands() {
  const labels = state.queue.classes.map((kind) => ({
    keys: [kind.key],
    title: kind.title,
    run: (event) => giveLabel(kind, event),
    attributes: { class: kind.name, "data-label": kind.name },
  }));
  const others = [
    { keys: ["A", "ArrowLeft"], title: "Previous", run: () => move(-1), repeats: true },
    { keys: ["D", "ArrowRight"], title: "Next", run: () => move(1), repeats: true },
    { keys: ["W"], title: "Member ↑", run: () => moveMember(-1), repeats: true },
    { keys: ["S"], title: "Member ↓", run: () => moveMember(1), repeats: true },
    { keys: ["F"], title: "As filed", run: toggleAsFiled, attributes: { id: "as-filed" } },
    { keys: ["L"], title: "Like this one", run: likeThisOne },
    { keys: ["X"], title: "Split off", run: toggleSplit, attributes: { id: "split" } },
    { keys: ["Z"], title: "Undo", run: undo },
  ];
  bindKeys([labels, others], state.queue.classes.filter(({ is_pulsar }) => is_pulsar === false));
}

function bindFinder() {
  const { form } = filters;
  const classes = state.queue.classes.filter(({ is_pulsar }) => is_pulsar !== null);
  form.elements.label.append(...classes.map(({ name, title }) => element("option", { value: name }, title)));
  form.onsubmit = (event) => event.preventDefault();
  form.oninput = ({ target }) => (target.id === "text" ? search(target.value.trim()) : refilter());
  form.onreset = (event) => {
    event.preventDefault();
    if (state.text) return go({ id: state.wanted });
    filters.write(state.tab, {});
    refilter();
  };
  for (const button of byId("tabs").children) button.onclick = () => go({ tab: button.dataset.tab, id: state.wanted });
  byId("more").onclick = () => attempt(sampleMore);
  byId("arrivals").onclick = showArrival;
}

/** The stage is cleared at once, so that no key can meet a plot that is about to be replaced. */
function search(text) {
  clearTimeout(typing);
  if (!text) return go({ id: state.wanted });
  showNothing("Searching…");
  typing = setTimeout(go, TYPING_MS, { text });
}

/** Each tab keeps its own name. A new tab starts with the one that was typed last in this browser. */
function bindReviewer() {
  const key = `reviewer:${state.queue.reviewer}`;
  byId("reviewer").value = sessionStorage.getItem(key) || localStorage.getItem(key) || state.queue.reviewer;
  sessionStorage.setItem(key, reviewer());
  byId("reviewer").onchange = () => {
    for (const storage of [sessionStorage, localStorage]) storage.setItem(key, reviewer());
    relist();
  };
}

/** A note that is half written stays with its candidate. */
function bindNote() {
  const [field, drafts] = [byId("note"), new Map()];
  field.oninput = () => drafts.set(state.wanted, field.value);
  new MutationObserver(() => (field.value = drafts.get(state.wanted) ?? "")).observe(document.body, { attributeFilter: ["data-shown"] });
  field.form.onsubmit = (event) => {
    event.preventDefault();
    if (field.value.trim() && !addNote(field.value.trim(), event)) return;
    drafts.delete(state.wanted);
    field.value = "";
    field.blur();
  };
}

async function start() {
  try {
    state.queue = await api.request("queue");
  } catch (error) {
    Object.assign(byId("error"), { hidden: false, textContent: error.message });
    return setTimeout(start, RETRY_MS);
  }
  const { folder, night, sources } = state.queue;
  byId("folder").textContent = folder;
  document.title = `${folder} – pulsar-sifter`;
  state.reviews = new Reviews(state.queue, () => {
    changed();
    followSoon();
  });
  for (const tab of night ? TABS : []) state.filters[tab].night = night;
  offerSightings(sources);
  bindReviewer();
  bindCommands();
  bindFinder();
  bindNote();
  const { outbox } = state.reviews;
  byId("discard").onclick = () => outbox.refused().forEach(({ action }) => outbox.remove(action));

  const [list, scatter] = [new List(pick), new Scatter(byId("scatter"), pick, filterBy)];
  onChange(() => draw(list, scatter));
  new ResizeObserver(changed).observe(byId("sheet"));
  darkScheme.addEventListener("change", changed);
  addEventListener("hashchange", goToAddress);
  goToAddress();
  follow();
}

start();
