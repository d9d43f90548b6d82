// The scatter plot above the list: period against DM, or the fused space. Click a point; drag a box to filter.

import { Axes, extent, prepare } from "./axes.js";
import { colour } from "./dom.js";

const PICK_PIXELS = 12;
const DRAG_PIXELS = 14; // A box is at least so wide and so high. Anything less is a click that slipped.
const DECADES = [0.1, 1, 10, 100, 1000, 10000, 100000];
const within = ([low, high], ticks) => ticks.filter(([value]) => value >= low && value <= high);

/** To three digits, away from the box, so that no point in it is lost. */
function roundOut(value, round) {
  const unit = 10 ** (Math.floor(Math.log10(Math.abs(value) || 1)) - 2);
  return String(Number((round(value / unit) * unit).toPrecision(3)));
}

export const PERIOD_DM = {
  place: (row) => (row.period_s && row.dm != null ? [Math.log10(row.period_s * 1e3), Math.asinh(row.dm)] : null),
  always: [[0, Math.asinh(0)], [3.7, Math.asinh(1000)]],
  titles: (axes) => ({
    xTitle: "Period (ms)",
    yTitle: "DM",
    xTicks: within(axes.x, DECADES.map((value) => [Math.log10(value), String(value)])),
    yTicks: within(axes.y, [0, 3, 10, 30, 100, 300, 1000].map((value) => [Math.asinh(value), String(value)])),
  }),
  // A side that is null was dragged to the plot's edge, and sets no limit.
  toFilters: ([left, right], [low, high]) => ({
    period_from: left === null ? "" : roundOut(10 ** left, Math.floor),
    period_to: right === null ? "" : roundOut(10 ** right, Math.ceil),
    dm_from: low === null || low <= 0 ? "" : roundOut(Math.sinh(low), Math.floor),
    dm_to: high === null ? "" : roundOut(Math.sinh(high), Math.ceil),
  }),
};

export const FUSED = {
  place: (row) => [row.x, row.y],
  always: [],
  titles: () => ({ xTitle: "More like a pulsar →", yTitle: "Widest other direction", xTicks: [] }),
};

export class Scatter {
  #points = [];

  constructor(canvas, onPick, onBox) {
    this.canvas = canvas;
    const at = (event) => [event.offsetX, event.offsetY];
    let start = null;
    canvas.onpointerdown = (event) => {
      start = at(event);
      canvas.setPointerCapture(event.pointerId);
    };
    canvas.onpointermove = (event) => {
      if (start && this.canFilter) this.draw([start, at(event)]);
      else canvas.title = this.#nearest(at(event))?.name ?? "";
    };
    canvas.onpointerup = (event) => {
      const [from, to] = [start ?? at(event), at(event)];
      start = null;
      this.draw();
      const box = this.canFilter && this.#boxBetween(from, to);
      const picked = this.#nearest(from) ?? this.#nearest(to);
      if (box) onBox(this.view.toFilters(...box));
      else if (picked) onPick(picked);
    };
    canvas.onpointercancel = () => {
      start = null;
      this.draw();
    };
  }

  /** The ranges between two corners, if they make a box that holds a point. */
  #boxBetween(from, to) {
    const { xAt, yAt, x, y } = this.axes;
    if ([0, 1].some((axis) => Math.abs(to[axis] - from[axis]) < DRAG_PIXELS)) return null;
    const ranges = [xAt, yAt].map((scale, axis) => [scale(from[axis]), scale(to[axis])].sort((a, b) => a - b));
    const isInside = ({ at, shown }) => shown && ranges.every(([low, high], axis) => low <= at[axis] && at[axis] <= high);
    if (!this.#points.some(isInside)) return null;
    return [x, y].map(([least, most], axis) => ranges[axis].map((value) => (least < value && value < most ? value : null)));
  }

  /** The rows that are not `shown` stay as a pale background. `toneOf` gives a row's colour. */
  show(view, rows, shown, toneOf, canFilter) {
    const kept = new Set(shown.map(({ id }) => id));
    Object.assign(this, { view, canFilter, backdrop: null });
    this.#points = rows
      .map((row) => ({ row, at: view.place(row), shown: kept.has(row.id), tone: toneOf(row) }))
      .filter((point) => point.at)
      .reverse();
  }

  choose(row) {
    this.chosen = row;
    this.draw();
  }

  draw(box) {
    if (!this.view) return;
    const { context, width, height } = prepare(this.canvas);
    if (!width) return;
    if (this.backdrop?.width === this.canvas.width && this.backdrop.height === this.canvas.height) {
      context.drawImage(this.backdrop, 0, 0, width, height);
    } else this.#drawPoints(context, width, height);
    [context.strokeStyle, context.lineWidth] = [colour("ink"), 1.6];
    const at = this.chosen && this.view.place(this.chosen);
    if (at) this.#circle(context, at, 7.5).stroke();
    if (box) context.strokeRect(...box[0], box[1][0] - box[0][0], box[1][1] - box[0][1]);
  }

  #drawPoints(context, width, height) {
    const places = [...this.view.always, ...this.#points.map((point) => point.at)];
    const ranges = [0, 1].map((axis) => extent(places.map((place) => place[axis]), 0.05));
    this.axes = new Axes(context, [52, 10, width - 64, height - 44], ...ranges);
    this.axes.frame(this.view.titles(this.axes));
    context.strokeStyle = colour("outlier");
    const size = this.#points.length > 1500 ? 0.6 : 1;
    for (const { row, at, shown, tone } of this.#points) {
      [context.fillStyle, context.globalAlpha] = [tone, shown ? 0.75 : 0.13];
      const radius = size * Math.min(1 + Math.log(Math.max(row.snr ?? 10, 5) / 2), 5);
      this.#circle(context, at, radius).fill();
      if (row.outlier) this.#circle(context, at, radius + 1.5).stroke();
    }
    context.globalAlpha = 1;
    this.backdrop = new OffscreenCanvas(this.canvas.width, this.canvas.height);
    this.backdrop.getContext("2d").drawImage(this.canvas, 0, 0);
  }

  #circle(context, [x, y], radius) {
    context.beginPath();
    context.arc(this.axes.across(x), this.axes.up(y), radius, 0, 2 * Math.PI);
    return context;
  }

  #nearest([x, y]) {
    let [found, least] = [null, PICK_PIXELS];
    for (const { row, at, shown } of this.#points) {
      const distance = Math.hypot(this.axes.across(at[0]) - x, this.axes.up(at[1]) - y);
      if (shown && distance <= least) [found, least] = [row, distance];
    }
    return found;
  }
}
