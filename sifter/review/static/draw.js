// Draw the page from its state. This runs at the start of a frame, so what it draws is on the screen when it ends.

import { writeAddress } from "./address.js";
import { drawDetails, drawHeader } from "./details.js";
import { drawDiscovery } from "./discovery.js";
import { byId, colour, counted, darkScheme, element, replaceIfChanged } from "./dom.js";
import { drawFold } from "./fold.js";
import { FUSED, PERIOD_DM } from "./scatter.js";
import { FINISHED, isOpen, own, state, view } from "./state.js";

const TONES = { accept: "new", review: "possible" };
const NOUNS = { queue: "source", clusters: "candidate" };

let plotted = []; // What the two canvases last showed. They are not drawn again for nothing.
let scattered = [];
const isSame = (values, others) => values.every((value, index) => value === others[index]);

export function draw(list, scatter) {
  document.body.dataset.tab = state.tab;
  document.body.dataset.view = view();
  for (const button of byId("tabs").children) button.setAttribute("aria-current", button.dataset.tab === view());
  drawBanners();
  drawCounts();
  drawButtons();
  drawStage();
  list.draw();
  drawScatter(scatter);
  writeAddress();
}

function say(id, text) {
  const node = byId(id);
  node.hidden = !text;
  if (node.textContent !== (text || "")) node.textContent = text || "";
}

function drawStage() {
  const { shown, filed, wanted } = state;
  say("empty", !shown && (wanted ? "Loading…" : whyBlank()));
  say("notice", shown && notice());
  byId("details").classList.toggle("blank", !shown);
  if (shown) {
    const { facts, refinement, findings, panels, missing } = filed ?? shown;
    drawHeader({ ...shown, facts });
    drawDetails({ ...shown, refinement, findings });
    drawDiscovery(shown);
    const canvas = byId("fold");
    const plot = [panels, canvas.clientWidth, canvas.clientHeight, devicePixelRatio, darkScheme.matches];
    if (!isSame(plot, plotted)) drawFold(canvas, panels, missing);
    plotted = plot;
  } else replaceIfChanged(byId("title"), []);
  if (state.drawn?.id !== shown?.id) state.drawn = shown && { id: shown.id, since: performance.now() };
  if (document.body.dataset.shown !== (shown?.id ?? "")) document.body.dataset.shown = shown?.id ?? "";
}

function notice() {
  const { row, shown, listed, fetched } = state;
  if (!row) return (fetched || view() === "queue") && `This candidate is not in the list.${listed.length ? " D goes to the list." : ""}`;
  if (view() === "queue" && state.arrivals.has(row.key) && row.id !== shown.id) {
    return "A better member of this source has arrived. It is first among the members.";
  }
  return row.pinned && row.status === "known" && `This source is now known as ${row.pulsar}. It keeps its place until you move on.`;
}

function whyBlank() {
  if (state.blank === FINISHED && state.listed.some(isOpen)) return "More have come in. D goes to the first that is open.";
  return state.blank ?? whyEmpty();
}

function whyEmpty() {
  const { queue, rows, fetched, tab, filters } = state;
  if (state.text) {
    const quarantined = fetched?.quarantined.length ? `\nIn quarantine:\n${fetched.quarantined.slice(0, 5).join("\n")}` : "";
    return `No candidate in this folder matches “${state.text}”.${quarantined}`;
  }
  if (queue.behind && !rows.length) return "Grouping the candidates into sources…";
  if (!queue.candidates && queue.quarantined) {
    return `No file could be read: ${counted(queue.quarantined, "file")} went into quarantine. quarantine.csv says why.`;
  }
  if (!queue.candidates) return "No candidates yet. They will appear here as a run stores them.";
  if (Object.keys(filters[tab]).length) return "Nothing passes these filters.";
  if (!rows.length) return tab === "audit" ? "Nothing was rejected." : "Every candidate was rejected. Try “Audit rejects”.";
  return "Nothing to review: every source is a known pulsar.";
}

function drawBanners() {
  const { outbox } = state.reviews;
  const [waiting, fault] = [outbox.entries(), outbox.fault()];
  const named = waiting.slice(0, 3).map(({ words }) => words).join("; ") + (waiting.length > 3 ? "; …" : "");
  byId("unsaved").hidden = !fault;
  byId("discard").hidden = !outbox.refused().length;
  say("unsaved-words", fault && `${counted(waiting.length, "change")} not saved yet (${named}). ${fault.message} They are kept in this browser, and sent again.`);
  say("saving", waiting.length && `${waiting.length} unsaved`);
  say("error", [...new Set(state.errors.values())].filter((message) => message !== fault?.message).join(" "));
  say("read-only", !state.queue.writable && "This folder is read-only, so nothing can be labelled. Review a copy that you can write to.");

  const { entry, remark = "" } = state.said ?? {};
  const progress = entry && (!outbox.has(entry.action) ? "Saved" : fault ? "Not saved yet" : "Saving");
  const words = entry ? `${progress}${entry.path === "undo" ? "," : " as"} ${entry.words}. ` : "";
  byId("saved").textContent = byId("saved").title = `${words}${remark}`.trim();
}

function drawButtons() {
  const { shown, reviews, queue } = state;
  const label = shown && own(reviews.ofFold(shown.id))?.label;
  for (const button of byId("keys").querySelectorAll("[data-label]")) {
    button.disabled = !state.wanted || !queue.writable;
    button.setAttribute("aria-pressed", label === button.dataset.label);
  }
  byId("as-filed").setAttribute("aria-pressed", Boolean(state.filed));
  byId("split").setAttribute("aria-pressed", Boolean(shown) && reviews.isSplit(shown.id));
  byId("note").disabled = !queue.writable;
}

function drawCounts() {
  const { queue, reviews, rows, listed, fetched, arrivals } = state;
  const toReview = [...reviews.stored.rescued, ...queue.sources.filter(({ status, key }) => status !== "known" || reviews.hasTier(key))];
  const done = toReview.filter(({ key }) => own(reviews.ofSource(key))).length;
  const parts = [
    queue.behind && "updating…",
    counted(queue.candidates, "candidate"),
    queue.earlier_verdicts && `${queue.earlier_verdicts.toLocaleString("en")} by an earlier model`,
    queue.quarantined && `${queue.quarantined.toLocaleString("en")} in quarantine`,
    `${queue.sources.filter(({ status }) => status === "known").length} known`,
    `${done} of ${counted(toReview.length, "source")} labelled`,
  ];
  byId("summary").textContent = parts.filter(Boolean).join("  ·  ");
  Object.assign(byId("progress"), { max: toReview.length || 1, value: done });
  say("arrivals", arrivals.size && `${arrivals.size.toLocaleString("en")} just in`);

  let count = `${listed.length.toLocaleString("en")} of ${counted(rows.length, NOUNS[view()])}`;
  if (view() !== "queue" && !fetched) count = "Loading…";
  else if (view() === "search") {
    count = fetched.whole ? `${rows.length} found in the whole store` : `The first ${rows.length} found: type more to narrow it`;
    if (fetched.quarantined.length) count += `, and ${fetched.quarantined.length} in quarantine`;
  } else if (view() === "audit") {
    const earlier = rows.length - fetched.sample.length;
    count = counted(fetched.sample.length, "sampled reject") + (earlier ? `, then ${earlier} labelled earlier` : "");
  }
  byId("count").textContent = count;
}

function drawScatter(scatter) {
  const { rows, listed, row, queue } = state;
  const shows = [listed, darkScheme.matches];
  if (!isSame(shows, scattered)) {
    const byCluster = view() === "clusters" && state.filters.clusters.scope;
    const kinds = view() === "queue" ? ["new", "possible", "interference", "known"] : ["accept", "review", "reject"];
    const kindOf = (it) => (view() === "queue" ? it.status : it.verdict);
    const toneOf = (it) =>
      byCluster && it.cluster >= 0 ? `hsl(${(it.cluster * 137.5) % 360} 65% 48%)` : colour(TONES[kindOf(it)] ?? kindOf(it));
    scatter.show(view() === "clusters" ? FUSED : PERIOD_DM, rows, listed, toneOf, view() === "queue");
    const legend = [...(byCluster || view() === "audit" ? [] : kinds), "outlier"];
    const note = byCluster ? "A colour for each cluster. " : view() === "audit" ? "A random sample of the rejects. " : "";
    const isPartial = view() === "clusters" && !byCluster && queue.earlier_verdicts;
    const models = isPartial ? "Only the newest model's candidates are placed. " : "";
    byId("legend").replaceChildren(note, models, ...legend.flatMap((kind) => [element("span", { class: kind }, kind), " "]));
  }
  scattered = shows;
  scatter.choose(row);
}
