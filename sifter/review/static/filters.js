// The form above the list.

import { byId, element } from "./dom.js";
import { differ } from "./tags.js";

export const form = byId("filters");

const fieldsOf = (tab) => [...form.elements].filter((field) => field.name && field.closest(`[data-for~=${tab}]`));

/** Only the fields that a tab shows belong to it. */
export const read = (tab) => Object.fromEntries(fieldsOf(tab).filter(({ value }) => value).map(({ name, value }) => [name, value]));

export function write(tab, values) {
  for (const field of fieldsOf(tab)) {
    if (values[field.name] && ["night", "beam"].includes(field.name)) offer(field.name, [values[field.name]]);
    field.value = values[field.name] ?? "";
    if (field.selectedIndex < 0) field.value = "";
  }
}

/** Add nights or beams to their list, in order. */
export function offer(name, values) {
  const select = form.elements[name];
  const [any, ...options] = select.options;
  const offered = new Set(options.map(({ value }) => value));
  const fresh = [...new Set(values.filter((value) => value !== null).map(String))].filter((value) => !offered.has(value));
  if (!fresh.length) return;
  const chosen = select.value;
  options.push(...fresh.map((value) => element("option", { value }, name === "beam" ? `Beam ${value}` : value)));
  select.replaceChildren(any, ...options.sort((a, b) => a.value.localeCompare(b.value, "en", { numeric: true })));
  select.value = chosen;
}

/** A test of rows. `labels` gives a row's `own` label and `all` its marks, and whether a source `hasTier`. */
export function matcher({ status, verdict, label, night, beam, ...limits }, isQueue, labels) {
  const inRange = (value, name) =>
    (!limits[`${name}_from`] || (value != null && value >= Number(limits[`${name}_from`]))) &&
    (!limits[`${name}_to`] || (value != null && value <= Number(limits[`${name}_to`])));
  const hasStatus = (row) => (status ? ["all", row.status].includes(status) : row.status !== "known" || labels.hasTier(row.key));
  const hasLabel = (row) => (label === "disputed" ? differ(labels.all(row)) : label === (labels.own(row) ?? "none"));
  const isWanted = ([seenNight, seenBeam]) => (!night || night === seenNight) && (!beam || beam === String(seenBeam));
  return (row) =>
    (!isQueue || hasStatus(row)) &&
    (!verdict || verdict === row.verdict || (verdict === "outlier" && row.outlier)) &&
    (!label || hasLabel(row)) &&
    (!(night || beam) || row.seen.some(isWanted)) &&
    inRange(row.period_s && row.period_s * 1e3, "period") &&
    inRange(row.dm, "dm") &&
    inRange(row.snr, "snr");
}
