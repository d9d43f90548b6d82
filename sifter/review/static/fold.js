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

/** [left, width] in pixels of each column of panels, with room for the axis before it. */
function columns(width) {
  const gutters = [50, 0, 62, 52];
  const room = width - gutters.reduce((sum, gutter) => sum + gutter) - 14;
  let edge = 0;
  return [0.33, 0.08, 0.32, 0.27].map((share, index) => {
    const column = [edge + gutters[index], Math.round(share * room)];
    edge = column[0] + column[1];
    return column;
  });
}

export function drawFold(canvas, panels, missing) {
  const { context, width, height } = prepare(canvas);
  const box = ([left, wide], top, high) => [left, top * height, wide, high * height].map(Math.round);
  const floor = 1 - 36 / height;
  const gap = 46 / height;

  function curve(panel, place, titles, sideways = false) {
    if (!panel) return;
    const range = extent(panel.values, 0.06);
    const axes = new Axes(context, place, ...(sideways ? [range, panel.x] : [panel.x, range]));
    context.beginPath();
    panel.values.forEach((value, index) => {
      const along = panel.x[0] + ((panel.x[1] - panel.x[0]) * index) / (panel.values.length - 1);
      context.lineTo(axes.across(sideways ? value : along), axes.up(sideways ? along : value));
    });
    [context.strokeStyle, context.lineWidth, context.lineJoin] = [colour("ink"), 1.4, "round"];
    context.stroke();
    axes.frame(titles);
  }

  function image(panel, place, titles, colours) {
    if (!panel) return;
    const shades = atob(panel.shades);
    const painted = new Uint32Array(shades.length);
    for (let index = 0; index < shades.length; index++) painted[index] = colours[shades.charCodeAt(index)];
    const pixels = new ImageData(new Uint8ClampedArray(painted.buffer), panel.columns);
    const small = new OffscreenCanvas(pixels.width, pixels.height);
    small.getContext("2d").putImageData(pixels, 0, 0);
    context.imageSmoothingEnabled = colours === HEAT;
    context.drawImage(small, ...place);
    new Axes(context, place, panel.x, panel.y).frame(titles);
  }

  const [time, growth, band, search] = columns(width);
  const phase = { xTitle: "Phase", xTicks: PHASES };
  const [period, derivative] = ["Period offset (ms)", "P-dot offset (s/s)"];
  const high = (floor - 0.5 - 2 * gap) / 2;
  curve(panels.profile, box(time, 0.015, 0.225), {});
  image(panels.time_phase, box(time, 0.24, floor - 0.24), { ...phase, yTitle: "Time (s)" }, GREY);
  curve(panels.growth, box(growth, 0.24, floor - 0.24), { xTitle: "S/N" }, true);
  image(panels.freq_phase, box(band, 0.24, floor - 0.41 - gap), { ...phase, yTitle: "Frequency (MHz)" }, GREY);
  curve(panels.dm_curve, box(band, floor - 0.17, 0.17), { xTitle: "DM (pc/cm³)", yTitle: "S/N" });
  curve(panels.derivative_curve, box(search, 0.24, high), { xTitle: derivative, yTitle: "S/N" });
  curve(panels.period_curve, box(search, 0.24 + high + gap, high), { xTitle: period, yTitle: "S/N" });
  image(panels.search, box(search, floor - 0.26, 0.26), { xTitle: period, yTitle: "P-dot offset", yTicks: [] }, HEAT);

  [context.textAlign, context.fillStyle, context.font] = ["center", colour("faint"), "13px system-ui, sans-serif"];
  context.fillText(missing, width / 2, height / 2);
  if (panels.time_phase && !panels.freq_phase) context.fillText("No sub-bands", band[0] + band[1] / 2, height / 2);
}
