// A candidate's panels, laid out as prepfold does.

import { Axes, extent, prepare } from "./axes.js";
import { colour } from "./dom.js";

const PHASES = [0, 0.5, 1, 1.5].map((phase) => [phase, String(phase)]);

/** 256 opaque pixels that run evenly through the colours. */
function palette(colours) {
  const pixel = (shade) => {
    const place = (shade / 256) * (colours.length - 1);
    const below = Math.floor(place);
    return [...colours[below].map((level, channel) => level + (colours[below + 1][channel] - level) * (place - below)), 255];
  };
  return new Uint32Array(Uint8ClampedArray.from(Array.from({ length: 256 }, (_, shade) => pixel(shade)).flat()).buffer);
}

const GREY = palette([[255, 255, 255], [0, 0, 0]]);
const HEAT = palette([[0, 0, 4], [81, 18, 124], [183, 55, 121], [252, 137, 97], [252, 253, 191]]);

const NARROW_PIXELS = 520; // A narrower canvas has two columns of panels, and no room for the header.
const PHASE = { xTitle: "Phase", xTicks: PHASES };
const [PERIOD, DERIVATIVE] = ["Period offset (ms)", "P-dot offset (s/s)"];
const DM = { xTitle: "DM (pc/cm³)", yTitle: "S/N" };
const SEARCH = { xTitle: PERIOD, yTitle: "P-dot offset", yTicks: [] };

/** [left, width] in pixels of each column of panels. Each has a gutter for its axis, and a share of what is left. */
function columns(width, gutters, shares) {
  const room = width - gutters.reduce((sum, gutter) => sum + gutter) - 6;
  let edge = 0;
  return shares.map((share, index) => {
    const column = [edge + gutters[index], Math.round(share * room)];
    edge = column[0] + column[1];
    return column;
  });
}

/** Draws panels on a canvas. A place is a column, and a top and a height as shares of the canvas's. */
class Painter {
  constructor(canvas) {
    Object.assign(this, prepare(canvas));
  }

  #box([[left, wide], top, high]) {
    return [left, top * this.height, wide, high * this.height].map(Math.round);
  }

  curve(panel, place, titles = {}, sideways = false) {
    if (!panel) return;
    const { context } = this;
    const range = extent(panel.values, 0.06);
    const axes = new Axes(context, this.#box(place), ...(sideways ? [range, panel.x] : [panel.x, range]));
    context.beginPath();
    panel.values.forEach((value, index) => {
      const along = panel.x[0] + ((panel.x[1] - panel.x[0]) * index) / (panel.values.length - 1);
      context.lineTo(axes.across(sideways ? value : along), axes.up(sideways ? along : value));
    });
    [context.strokeStyle, context.lineWidth, context.lineJoin] = [colour("ink"), 1.4, "round"];
    context.stroke();
    axes.frame(titles);
  }

  image(panel, place, titles = {}, colours = GREY) {
    if (!panel) return;
    const shades = atob(panel.shades);
    const painted = new Uint32Array(shades.length);
    for (let index = 0; index < shades.length; index++) painted[index] = colours[shades.charCodeAt(index)];
    const pixels = new ImageData(new Uint8ClampedArray(painted.buffer), panel.columns);
    const small = new OffscreenCanvas(pixels.width, pixels.height);
    small.getContext("2d").putImageData(pixels, 0, 0);
    this.context.imageSmoothingEnabled = colours === HEAT;
    this.context.drawImage(small, ...this.#box(place));
    new Axes(this.context, this.#box(place), panel.x, panel.y).frame(titles);
  }

  remark(text, [left, wide] = [0, this.width]) {
    Object.assign(this.context, { textAlign: "center", fillStyle: colour("faint"), font: "13px system-ui, sans-serif" });
    this.context.fillText(text, left + wide / 2, this.height / 2, wide);
  }
}

export function drawFold(canvas, panels, missing) {
  const painter = new Painter(canvas);
  const floor = 1 - 36 / painter.height;
  const gap = 44 / painter.height;
  const band = (painter.width < NARROW_PIXELS ? drawNarrow : drawWide)(painter, panels, floor, gap);
  painter.remark(missing);
  if (panels.time_phase && !panels.freq_phase) painter.remark("No sub-bands", band);
}

/** This and `drawNarrow` return the column of the frequency panel. */
function drawWide(painter, panels, floor, gap) {
  const [time, growth, band, search] = columns(painter.width, [54, 0, 58, 52], [0.33, 0.08, 0.32, 0.27]);
  const top = 0.26;
  const high = (floor - top - 0.24 - 2 * gap) / 2;
  painter.curve(panels.profile, [time, 0.015, top - 0.015]);
  painter.image(panels.time_phase, [time, top, floor - top], { ...PHASE, yTitle: "Time (s)" });
  painter.curve(panels.growth, [growth, top, floor - top], { xTitle: "S/N" }, true);
  painter.image(panels.freq_phase, [band, top, floor - top - 0.17 - gap], { ...PHASE, yTitle: "Frequency (MHz)" });
  painter.curve(panels.dm_curve, [band, floor - 0.17, 0.17], DM);
  painter.curve(panels.derivative_curve, [search, top, high], { xTitle: DERIVATIVE, yTitle: "S/N" });
  painter.curve(panels.period_curve, [search, top + high + gap, high], { xTitle: PERIOD, yTitle: "S/N" });
  painter.image(panels.search, [search, floor - 0.24, 0.24], SEARCH, HEAT);
  return band;
}

function drawNarrow(painter, panels, floor, gap) {
  const [time, band] = columns(painter.width, [48, 54], [0.5, 0.5]);
  const high = (floor - 0.015 - 2 * gap) / 4;
  painter.curve(panels.profile, [time, 0.015, 0.235]);
  painter.image(panels.time_phase, [time, 0.25, floor - 0.25], { ...PHASE, yTitle: "Time (s)" });
  painter.image(panels.freq_phase, [band, 0.015, 2 * high], { ...PHASE, yTitle: "Frequency (MHz)" });
  painter.curve(panels.dm_curve, [band, floor - 2 * high - gap, high], DM);
  painter.image(panels.search, [band, floor - high, high], { ...SEARCH, yTitle: "P-dot" }, HEAT);
  return band;
}

/** The profile over time, and the DM curve over frequency, with no axes. */
export function drawThumbnail(canvas, panels, missing) {
  const painter = new Painter(canvas);
  const [time, band] = columns(painter.width, [3, 4], [0.5, 0.5]);
  painter.curve(panels.profile, [time, 0.02, 0.3]);
  painter.image(panels.time_phase, [time, 0.32, 0.66]);
  painter.curve(panels.dm_curve, [band, 0.02, 0.3]);
  painter.image(panels.freq_phase, [band, 0.32, 0.66]);
  painter.remark(missing);
}
