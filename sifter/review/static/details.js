// The words around the plot: its header, the evidence, catalogue matches, labels, notes and the source's members.

import { byId, counted, element, fixed, milliseconds, replaceIfChanged } from "./dom.js";
import { removeNote } from "./labelling.js";
import { showMember } from "./listing.js";
import { own, reviewer, state } from "./state.js";
import { labelTag, labelTags, nameTags, sourceTags, tag } from "./tags.js";

const section = (title, ...content) => element("section", {}, element("h2", {}, title), ...content);
const paragraph = (text, kind = "") => element("p", { class: kind }, text);
const link = (text, onclick, about) => element("button", { class: "link", "data-about": about, onclick }, text);
const named = ([name, text]) => element("li", {}, element("b", {}, name), ` ${text}`);

function bar(name, score) {
  const filled = element("div");
  filled.style.width = `${100 * (score ?? 0)}%`;
  return element("div", { class: "bar" }, name, element("div", {}, filled), element("span", {}, fixed(score, 2)));
}

export function drawHeader(shown) {
  const { reviews } = state;
  const standing = own(reviews.ofSource(shown.key));
  const tags = [
    ...labelTags(reviews.ofFold(shown.id)),
    standing && standing.id !== shown.id && tag(standing.label, `source: ${reviews.titleOf(standing.label)}`),
    shown.id !== shown.best && tag("possible", "not the best member"),
    state.filed && tag("possible", "as filed"),
    shown.time_series && tag("possible", "time series"),
    ...nameTags(shown),
    ...sourceTags(shown.source ?? {}, shown.status),
    ["new", "interference"].includes(shown.status) && tag(shown.status),
    shown.outlier && tag("outlier"),
    tag(shown.verdict),
  ];
  replaceIfChanged(byId("title"), [element("h2", { title: shown.path }, shown.name), element("div", {}, tags.filter(Boolean))]);
  const fact = ([name, text]) => element("div", {}, element("dt", {}, name), element("dd", {}, text));
  replaceIfChanged(byId("facts"), shown.facts.map(fact));
}

export function drawDetails(shown) {
  const { source } = shown;
  const { reviews, queue } = state;
  const finding = ({ name, text, in_favour }) =>
    element("li", { class: in_favour === null ? "neutral" : in_favour ? "for" : "against" }, element("b", {}, name), ` ${text}`);
  const marks = reviews.ofMembers(shown.key);
  const moved = reviews.stored.moved[shown.key];
  const sections = [
    marks.length && section("Labels", element("div", { id: "marks" }, marks.map((mark) => describeMark(mark, shown)))),
    moved && section("Moved down", paragraph(`It is ${moved}.`)),
    section(
      "Verdict",
      bar("Score", shown.score),
      !shown.shared_footing && paragraph("Raw scores of the branches:", "faint"),
      bar("CNN", shown.cnn_score),
      bar("Clustering", shown.cluster_score),
      paragraph(shown.why, "faint"),
    ),
    shown.findings.length && section("Evidence", element("ul", {}, shown.findings.map(finding))),
    source?.reason && section(shown.status === "interference" ? "Ranked down" : "Remark", paragraph(source.reason)),
    source && section("Catalogue", matches(source.matches, queue.has_catalogue)),
    source && section(counted(source.members, "member"), members(shown)),
    source && section("History", element("div", { id: "history" }, describeHistory(source, shown.id))),
    shown.refinement.length && section("Refining", element("ul", { id: "refinement" }, shown.refinement.map(named))),
  ];
  if (replaceIfChanged(byId("evidence"), sections)) scrollToMember(shown);
  replaceIfChanged(byId("notes"), reviews.notesOn(shown.key).map(describeNote));
  const earlier = source?.earlier_ids.length ? `, with the earlier ${source.earlier_ids.join(", ")}` : "";
  const ids = [shown.path, source && `Source ${shown.key}${earlier}`, `Id ${shown.id}`, `Model ${shown.model}`];
  replaceIfChanged(byId("ids"), ids.filter(Boolean).map((text) => paragraph(text)));
}

function describeMark(mark, shown) {
  const where = mark.id === shown.id ? "this fold" : link(mark.name, () => showMember(mark.id), mark.id);
  const limit = mark.id === shown.best ? ", before another night confirmed the source" : ", not on the source";
  return element("p", {}, labelTag(mark), " on ", where, !mark.whole && element("span", { class: "faint" }, limit));
}

function describeNote(note) {
  const when = note.utc?.slice(0, 10) ?? (state.reviews.isUnsaved(note) ? "unsaved" : "just now");
  const remove = note.reviewer === reviewer() && link("remove", () => removeNote(note.action), note.action);
  return element("p", {}, note.text, element("span", { class: "faint" }, ` – ${note.reviewer}, ${when} `), remove);
}

function matches(found, hasCatalogue) {
  if (!found.length) return paragraph(hasCatalogue ? "No known pulsar matches." : "None was given: use --catalog.", "faint");
  return found.map(({ name, firm, text }) =>
    element("p", {}, element("b", {}, name), " ", firm ? tag("known", "firm") : tag("possible"), element("br"), text),
  );
}

const MJD_OF_1970 = 40587;
const toUtc = (mjd) => new Date(Math.round((mjd - MJD_OF_1970) * 1440) * 60_000).toJSON()?.slice(0, 16).replace("T", " ") ?? `MJD ${mjd}`;

/** A line for each night, with the beam and S/N of each independent detection. A click shows that fold. */
function describeHistory({ history, evidence }, shownId) {
  const { count, first_mjd, last_mjd, nights, beams, detections } = history;
  const spread = (nights > 1 ? `, on ${nights} nights` : "") + (beams > 1 ? `, in ${beams} beams` : "");
  const [first, last] = [first_mjd, last_mjd].map((mjd) => mjd !== null && toUtc(mjd));
  const describe = ({ id, beam, snr }) => {
    const words = `${beam === null ? "" : `beam ${beam} `}S/N ${fixed(snr, 1)}`;
    return id === shownId ? element("span", {}, words) : link(words, () => showMember(id), id);
  };
  const line = (night) => {
    const seen = detections.filter((it) => it.night === night).flatMap((it) => [" · ", describe(it)]);
    return element("li", {}, element("b", {}, night ?? "No date"), seen);
  };
  return [
    paragraph(`${counted(count, "independent detection")}${spread}.`),
    evidence && paragraph(`${evidence}.`),
    first && paragraph(`First seen ${first} UTC`, "faint"),
    last !== first && paragraph(`Last seen ${last} UTC`, "faint"),
    count > 1 && element("ul", {}, [...new Set(detections.map(({ night }) => night))].map(line)),
    detections.length < count && paragraph(`The latest ${detections.length} are listed.`, "faint"),
  ];
}

function members({ id, source }) {
  const cells = (...texts) => texts.map((text) => element("span", {}, text));
  const member = (row) =>
    element(
      "button",
      { class: `member ${row.verdict}`, title: `${row.name}: ${row.verdict}`, "data-id": row.id, "aria-current": row.id === id, onclick: () => showMember(row.id) },
      element("span", { class: "dot" }),
      cells(milliseconds(row.period_s), row.ratio ?? "–", fixed(row.dm, 1), fixed(row.snr, 1), row.beam ?? "–"),
      element("div", { class: "tags" }, labelTags(state.reviews.ofFold(row.id))),
    );
  return [
    source.fundamental_s && paragraph(`Likely fundamental: ${milliseconds(source.fundamental_s)} ms`),
    element("div", { class: "member heading faint" }, cells("", "P (ms)", "Ratio", "DM", "S/N", "Beam")),
    element("div", { id: "members" }, source.rows.map(member)),
    source.rows.length < source.members && paragraph(`The ${source.rows.length} brightest are listed.`, "faint"),
  ];
}

/** Only the boxes scroll. To scroll the page itself would take the plot out of sight on a small screen. */
function scrollToMember({ id, best }) {
  const current = byId("members")?.querySelector("[aria-current=true]");
  if (!current || id === best) return;
  for (const box of [byId("members"), byId("details")]) {
    const [inner, outer] = [current.getBoundingClientRect(), box.getBoundingClientRect()];
    box.scrollTop += Math.max(inner.bottom + inner.height - outer.bottom, 0) + Math.min(inner.top - outer.top, 0);
  }
}
