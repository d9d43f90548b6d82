// Canvas plumbing that the plots share.

import { colour } from "./dom.js";

const LABEL_GAP = 7;
const LINE_PIXELS = 13;

/** A cleared context in CSS pixels, sharp on any screen. */
export function prepare(canvas) {
  const [width, height, scale] = [canvas.clientWidth, canvas.clientHeight, devicePixelRatio];
  const [columns, rows] = [width * scale, height * scale].map(Math.round);
  if (canvas.width !== columns || canvas.height !== rows) [canvas.width, canvas.height] = [columns, rows];
  const context = canvas.getContext("2d");
  context.reset();
  context.scale(scale, scale);
  context.font = "11px system-ui, sans-serif";
  return { context, width, height };
}

/** A box on the canvas, with the ranges that it spans. */
export class Axes {
  constructor(context, [left, top, width, height], x, y) {
    Object.assign(this, { context, left, top, width, height, x, y });
  }

  across = (value) => this.left + (this.width * (value - this.x[0])) / (this.x[1] - this.x[0] || 1);
  up = (value) => this.top + this.height * (1 - (value - this.y[0]) / (this.y[1] - this.y[0] || 1));
  xAt = (pixel) => this.x[0] + ((pixel - this.left) / this.width) * (this.x[1] - this.x[0]);
  yAt = (pixel) => this.y[1] - ((pixel - this.top) / this.height) * (this.y[1] - this.y[0]);

  /** Ticks are [value, text] pairs; an axis without a title has none. */
  frame({ xTitle, yTitle, xTicks = ticks(this.x, this.width / 55), yTicks = ticks(this.y, this.height / 45) }) {
    const { context, left, top, width, height } = this;
    const bottom = top + height;
    context.strokeStyle = context.fillStyle = colour("faint");
    context.lineWidth = 1;
    context.strokeRect(left, top, width, height);
    [context.textAlign, context.textBaseline] = ["center", "top"];
    if (xTitle) {
      let taken = -Infinity;
      for (const [value, text] of xTicks) {
        const [at, half] = [this.across(value), context.measureText(text).width / 2];
        context.fillRect(at - 0.5, bottom, 1, 3);
        // A number stays within its own panel, and clear of the one before it.
        const centre = Math.min(Math.max(at, left + half), left + width - half - LABEL_GAP);
        if (centre - half < taken || Math.abs(centre - at) > half + 1) continue;
        context.fillText(text, centre, bottom + 5);
        taken = centre + half + LABEL_GAP;
      }
      context.fillText(xTitle, left + width / 2, bottom + 19, width + 40);
    }
    if (!yTitle) return;
    [context.textAlign, context.textBaseline] = ["right", "middle"];
    let ceiling = Infinity;
    for (const [value, text] of yTicks) {
      context.fillRect(left - 3, this.up(value) - 0.5, 3, 1);
      if (this.up(value) > ceiling) continue;
      context.fillText(text, left - 5, this.up(value));
      ceiling = this.up(value) - LINE_PIXELS;
    }
    const widest = Math.max(0, ...yTicks.map(([, text]) => context.measureText(text).width));
    context.save();
    context.translate(Math.max(left - widest - 14, 7), top + height / 2);
    context.rotate(-Math.PI / 2);
    context.textAlign = "center";
    context.fillText(yTitle, 0, 0);
    context.restore();
  }
}

/** About `count` round values in a range. */
export function ticks([low, high], count) {
  const rough = (high - low) / Math.max(count, 3);
  if (!(rough > 0 && rough < Infinity)) return [];
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((multiple) => multiple * power >= rough * 0.8);
  const first = Math.ceil(low / step);
  const length = Math.floor(high / step) - first + 1;
  if (length < 2) return ticks([low, high], Math.max(count, 3) + 1); // One number gives no scale.
  return Array.from({ length }, (_, index) => {
    const value = Number(((first + index) * step).toPrecision(10));
    return [value, value && (Math.abs(value) < 1e-3 || Math.abs(value) >= 1e6) ? value.toExponential() : String(value)];
  });
}

export function extent(values, margin) {
  const low = values.reduce((least, value) => Math.min(least, value), Infinity);
  const high = values.reduce((most, value) => Math.max(most, value), -Infinity);
  const room = (high - low || 1) * margin;
  return values.length ? [low - room, high + room] : [0, 1];
}
