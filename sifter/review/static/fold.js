// A candidate's panels, laid out as prepfold does.

import { Axes, extent, prepare } from "./axes.js";
import { colour } from "./dom.js";

const PHASES = [0, 0.5, 1, 1.5].map((phase) => [phase, String(phase)]);
const HEAT = [[0, 0, 4], [81, 18, 124], [183, 55, 121], [252, 137, 97], [252, 253, 191]];
const grey = (shade) => Array(3).fill(255 - shade);

function heat(shade) {
  const place = (shade / 256) * (HEAT.length - 1);
  const below = Math.floor(place);
  return HEAT[below].map((level, channel) => level + (HEAT[below + 1][channel] - level) * (place - below));
}

export function drawFold(canvas, panels, missing) {
  const { context, width, height } = prepare(canvas);
  const box = (left, top, wide, high) => [left * width, top * height, wide * width, high * height].map(Math.round);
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

  function image(panel, place, titles, palette) {
    if (!panel) return;
    const pixels = new ImageData(panel.shades[0].length, panel.shades.length);
    const colours = Array.from({ length: 256 }, (_, shade) => [...palette(shade), 255]);
    panel.shades.toReversed().flat().forEach((shade, index) => pixels.data.set(colours[shade], 4 * index));
    const small = new OffscreenCanvas(pixels.width, pixels.height);
    small.getContext("2d").putImageData(pixels, 0, 0);
    context.imageSmoothingEnabled = palette === heat;
    context.drawImage(small, ...place);
    new Axes(context, place, panel.x, panel.y).frame(titles);
  }

  curve(panels.profile, box(0.06, 0.015, 0.24, 0.225), {});
  image(panels.time_phase, box(0.06, 0.24, 0.24, floor - 0.24), { xTitle: "Phase", yTitle: "Time (s)", xTicks: PHASES }, grey);
  curve(panels.growth, box(0.3, 0.24, 0.06, floor - 0.24), { xTitle: "S/N" }, true);
  const band = { xTitle: "Phase", yTitle: "Frequency (MHz)", xTicks: PHASES };
  image(panels.freq_phase, box(0.445, 0.24, 0.24, floor - 0.41 - gap), band, grey);
  curve(panels.dm_curve, box(0.445, floor - 0.17, 0.24, 0.17), { xTitle: "DM (pc/cm³)", yTitle: "S/N" });
  const [period, derivative] = ["Period offset (ms)", "P-dot offset (s/s)"];
  const high = (floor - 0.5 - 2 * gap) / 2;
  curve(panels.derivative_curve, box(0.775, 0.24, 0.205, high), { xTitle: derivative, yTitle: "S/N" });
  curve(panels.period_curve, box(0.775, 0.24 + high + gap, 0.205, high), { xTitle: period, yTitle: "S/N" });
  image(panels.search, box(0.775, floor - 0.26, 0.205, 0.26), { xTitle: period, yTitle: "P-dot offset", yTicks: [] }, heat);

  [context.textAlign, context.fillStyle, context.font] = ["center", colour("faint"), "13px system-ui, sans-serif"];
  context.fillText(missing, width / 2, height / 2);
  if (panels.time_phase && !panels.freq_phase) context.fillText("No sub-bands", 0.565 * width, height / 2);
}
