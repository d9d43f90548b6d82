// The form above the list.

import { byId } from "./dom.js";

export const form = byId("filters");

export const read = () => Object.fromEntries([...new FormData(form)].filter(([, value]) => value !== ""));

export function write(values) {
  for (const [name, value] of Object.entries(values)) {
    const field = form.querySelector(`[name="${CSS.escape(name)}"]`);
    if (field) field.value = typeof value === "number" ? Number(value.toPrecision(3)) : value;
  }
}

/** A test of rows. `labelOf` gives the reviewer's own label of one. */
export function matcher(labelOf) {
  const { status, verdict, label, text = "", ...limits } = read();
  const wanted = text.trim().toLowerCase();
  const inRange = (value, name) =>
    (!limits[`${name}_from`] || (value != null && value >= Number(limits[`${name}_from`]))) &&
    (!limits[`${name}_to`] || (value != null && value <= Number(limits[`${name}_to`])));
  const hasStatus = (row) => (status ? ["all", row.status].includes(status) : wanted || row.status !== "known");
  return (row) =>
    (!row.status || hasStatus(row)) &&
    (!verdict || verdict === row.verdict || (verdict === "outlier" && row.outlier)) &&
    (!label || label === (labelOf(row) ?? "none")) &&
    inRange(row.period_s && row.period_s * 1e3, "period") &&
    inRange(row.dm, "dm") &&
    inRange(row.snr, "snr") &&
    (!wanted || [row.name, row.pulsar, row.key, row.id].some((word) => word?.toLowerCase().includes(wanted)));
}
