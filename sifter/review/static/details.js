// The words around the plot: its header, the evidence, catalogue matches and the source's members.

import { byId, counted, element, fixed, milliseconds } from "./dom.js";

const section = (title, ...content) => element("section", {}, element("h2", {}, title), ...content);
const paragraph = (text, kind = "") => element("p", { class: kind }, text);
const tag = (kind, text = kind) => element("span", { class: `tag ${kind}` }, text);

function bar(name, score) {
  const filled = element("div");
  filled.style.width = `${100 * (score ?? 0)}%`;
  return element("div", { class: "bar" }, name, element("div", {}, filled), element("span", {}, fixed(score, 2)));
}

export function drawHeader(shown, labelTag) {
  const { source } = shown;
  const status = source && { possible: `possibly ${source.pulsar}`, known: source.pulsar }[source.status];
  const marks = [shown.asFiled && tag("possible", "as filed"), shown.time_series && tag("possible", "time series")];
  const tags = [...marks, labelTag, source && tag(source.status, status), shown.outlier && tag("outlier"), tag(shown.verdict)];
  byId("title").replaceChildren(element("h2", { title: shown.path }, shown.name), ...tags.filter(Boolean));
  const fact = ([name, text]) => element("div", {}, element("dt", {}, name), element("dd", { title: text }, text));
  byId("facts").replaceChildren(...shown.facts.map(fact));
}

export function drawDetails(shown, others, hasCatalogue, onMember) {
  const { source } = shown;
  const finding = ({ name, text, in_favour }) =>
    element("li", { class: in_favour === null ? "neutral" : in_favour ? "for" : "against" }, element("b", {}, name), ` ${text}`);
  const refined = ([name, text]) => element("li", {}, element("b", {}, name), ` ${text}`);
  const sections = [
    section(
      "Verdict",
      bar("Score", shown.score),
      !shown.shared_footing && paragraph("Raw scores of the branches:", "faint"),
      bar("CNN", shown.cnn_score),
      bar("Clustering", shown.cluster_score),
      paragraph(shown.why, "faint"),
    ),
    shown.findings.length && section("Evidence", element("ul", {}, shown.findings.map(finding))),
    shown.refinement.length && section("Refining", element("ul", { id: "refinement" }, shown.refinement.map(refined))),
    source?.reason && section(source.status === "interference" ? "Ranked down" : "Near a birdie", paragraph(source.reason)),
    source && section("Catalogue", matches(source.matches, hasCatalogue)),
    others.length && section("Other labels", others.map((text) => paragraph(text))),
    source && section(counted(source.members, "member"), members(shown, onMember)),
    element(
      "details",
      { class: "faint" },
      element("summary", {}, source ? `Source ${source.key}` : "File and id"),
      [shown.path, `Id ${shown.id}`, `Model ${shown.model}`].map((text) => paragraph(text)),
    ),
  ];
  byId("details").replaceChildren(...sections.filter(Boolean));
}

function matches(found, hasCatalogue) {
  if (!found.length) return paragraph(hasCatalogue ? "No known pulsar matches." : "None was given: use --catalog.", "faint");
  return found.map(({ name, firm, text }) =>
    element("p", {}, element("b", {}, name), " ", firm ? tag("known", "firm") : tag("possible"), element("br"), text),
  );
}

function members({ id, source }, onMember) {
  const cells = (...texts) => texts.map((text) => element("span", {}, text));
  const member = (row) =>
    element(
      "button",
      { class: `member ${row.verdict}`, title: row.name, "aria-current": row.id === id, onclick: () => onMember(row.id) },
      element("span", { class: "dot" }),
      cells(row.ratio ?? "–", fixed(row.dm, 1), fixed(row.snr, 1), row.beam ?? "–", row.verdict),
    );
  return [
    source.fundamental_s && paragraph(`Likely fundamental: ${milliseconds(source.fundamental_s)} ms`),
    element("div", { class: "member faint" }, cells("", "Ratio", "DM", "S/N", "Beam", "Verdict")),
    ...source.rows.map(member),
    source.rows.length < source.members && paragraph(`The ${source.rows.length} brightest are listed.`, "faint"),
  ];
}
