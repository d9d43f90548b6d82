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

const markupOf = new WeakMap(); // Of each child, as it was made.

/**
 * Leave alone each child that would be the same, so that a click, a selection or a scroll is not cut short, and the
 * browser lays out only what is new. Returns whether anything changed.
 */
export function replaceIfChanged(parent, children) {
  const spare = new Map([...parent.children].map((child) => [markupOf.get(child), child]));
  const wanted = children.filter(Boolean).map((child) => {
    const markup = child.outerHTML;
    const kept = spare.get(markup) ?? child;
    spare.delete(markup);
    markupOf.set(kept, markup);
    return kept;
  });
  const unwanted = [...parent.children].filter((child) => !wanted.includes(child));
  for (const child of unwanted) child.remove();
  let isChanged = unwanted.length > 0;
  for (const [index, child] of wanted.entries()) {
    if (parent.children[index] === child) continue;
    parent.insertBefore(child, parent.children[index] ?? null);
    isChanged = true;
  }
  return isChanged;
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
