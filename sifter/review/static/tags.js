// The small coloured tags for labels and catalogue names, which the list and the stage share.

import { element } from "./dom.js";
import { reviewer, state } from "./state.js";

export const tag = (kind, text = kind) => element("span", { class: `tag ${kind}` }, text);
export const differ = (marks) => marks.some(({ label }) => label !== marks[0].label);

/** The reviewer's own label is filled in, and another's has that reviewer's name. */
export function labelTag(mark) {
  const title = state.reviews.titleOf(mark.label);
  if (mark.reviewer !== reviewer()) return tag(`other ${mark.label}`, `${mark.reviewer}: ${title}`);
  return state.reviews.isUnsaved(mark) ? tag(`unsaved ${mark.label}`, `${title}, unsaved`) : tag(`label ${mark.label}`, title);
}

/** In little room: the reviewer's own label, or else another's, and whether reviewers differ. */
export function labelTags(marks) {
  const first = marks.find((mark) => mark.reviewer === reviewer()) ?? marks[0];
  const disputed = differ(marks) && tag("disputed");
  if (disputed) disputed.title = marks.map((mark) => `${mark.reviewer}: ${state.reviews.titleOf(mark.label)}`).join(", ");
  return [first && labelTag(first), disputed].filter(Boolean);
}

/** The pulsar that a row is or may be, and the harmonic at which it was folded. */
export function nameTags({ status, pulsar, pulsar_ratio, ratio }) {
  const isNamed = pulsar && status !== "interference";
  const harmonic = isNamed ? pulsar_ratio : ratio;
  return [
    isNamed && (status === "known" ? tag("known", pulsar) : tag("possible", `${pulsar}?`)),
    harmonic && harmonic !== "1/1" && tag("neutral harmonic", `P×${harmonic.replace(/\/1$/, "")}`),
  ].filter(Boolean);
}

/** What sets a source apart: another night has confirmed it, its folds lift it together, or it is in an orbit. */
export function sourceTags({ nights, lifted, binary }, status) {
  if (!["new", "possible"].includes(status)) return [];
  const tags = [nights && tag("confirmed", `${nights} nights`), lifted && tag("lifted"), binary && tag("binary")];
  return tags.filter(Boolean);
}
