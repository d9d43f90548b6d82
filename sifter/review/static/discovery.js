// What a discovery needs: its numbers with their errors, its period against time, a command and a .par file.

import * as api from "./api.js";
import { Axes, extent, prepare } from "./axes.js";
import { byId, colour, element, replaceIfChanged } from "./dom.js";
import { changed, state } from "./state.js";

const LINGER_MS = 400; // These take long to work out, so they are fetched only for a fold that stays on show.

let found = { shown: null }; // The candidate, with its `details` or the `fault` once either has come.

function fetchFor(shown) {
  const asked = (found = { ...(found.shown?.id === shown.id && found), shown });
  setTimeout(async () => {
    if (state.shown !== shown) return void (found === asked && (found = { shown: null }));
    await api.discovery(shown.id).then((details) => (asked.details = details), (fault) => (asked.fault = fault));
    changed();
  }, LINGER_MS);
}

export function drawDiscovery(shown) {
  if (found.shown !== shown) fetchFor(shown);
  const { details, fault } = found;
  const faint = (text) => text && element("p", { class: "faint" }, text);
  if (!details) return replaceIfChanged(byId("discovery"), [faint(fault?.message ?? "Working it out…")]);
  const { name, facts, binary, periods, prepfold, prepfold_note, par, par_note } = details;
  const canvas = binary && periods.length > 1 && element("canvas", { role: "img", "aria-label": `Period against time, ${periods.length} points` });
  const file = par && { href: `data:text/plain;charset=utf-8,${encodeURIComponent(par)}`, download: `${name}.par` };
  const isNew = replaceIfChanged(byId("discovery"), [
    element("ul", {}, facts.map(([fact, text]) => element("li", {}, element("b", {}, fact), ` ${text}`))),
    canvas,
    prepfold && element("code", { title: "One click selects it" }, prepfold),
    faint(prepfold_note),
    file ? element("p", {}, element("a", file, `Download ${name}.par`)) : faint(par_note),
  ]);
  if (isNew && canvas) drawPeriods(byId("discovery").querySelector("canvas"), periods);
}

function drawPeriods(canvas, periods) {
  const { context, width, height } = prepare(canvas);
  const [first] = periods;
  const [unit, perDay] = periods.at(-1).mjd - first.mjd < 2 ? ["Hours", 24] : ["Days", 1];
  const points = periods.map(({ mjd, period_s, error_s }) => [(mjd - first.mjd) * perDay, (period_s - first.period_s) * 1e6, error_s * 1e6]);
  const heights = points.flatMap(([, offset, error]) => [offset - error, offset + error]);
  const axes = new Axes(context, [52, 8, width - 56, height - 44], extent(points.map(([time]) => time), 0.08), extent(heights, 0.08));
  axes.frame({ xTitle: `${unit} from MJD ${first.mjd.toFixed(3)}`, yTitle: "Period change (µs)" });
  context.fillStyle = colour("new");
  for (const [time, offset, error] of points) {
    context.fillRect(axes.across(time) - 0.5, axes.up(offset + error), 1, axes.up(offset - error) - axes.up(offset + error));
    context.fillRect(axes.across(time) - 2, axes.up(offset) - 2, 4, 4);
  }
}
