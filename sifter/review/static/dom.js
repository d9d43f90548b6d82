// Everything that comes from a file reaches the page through `element`, as text.

export const byId = (id) => document.getElementById(id);

export function element(tag, attributes = {}, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name === "onclick") made.onclick = value;
    else made.setAttribute(name, value);
  }
  made.append(...children.flat().filter((child) => child || child === 0));
  return made;
}

const lastDrawn = new WeakMap();

/** Leave the children alone if they would be the same, so that a click, a selection or a scroll is not cut short. */
export function replaceIfChanged(parent, children) {
  const present = children.filter(Boolean);
  const markup = present.map((child) => child.outerHTML).join("");
  if (lastDrawn.get(parent) === markup) return false;
  lastDrawn.set(parent, markup);
  parent.replaceChildren(...present);
  return true;
}

export const fixed = (value, places) => (value == null ? "–" : value.toFixed(places));
export const milliseconds = (seconds) => (seconds == null ? "–" : (seconds * 1e3).toPrecision(6));
export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

// Asking for a style makes the browser lay the page out, so each colour is asked for once in each scheme.
const colours = new Map();
export const darkScheme = matchMedia("(prefers-color-scheme: dark)");
darkScheme.addEventListener("change", () => colours.clear());

export function colour(name) {
  if (!colours.has(name)) colours.set(name, getComputedStyle(document.documentElement).getPropertyValue(`--${name}`));
  return colours.get(name);
}
