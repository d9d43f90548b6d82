// The keyboard, and the buttons that do the same.

import { contactSheet, dismissTicked } from "./contact.js";
import { byId, element } from "./dom.js";
import { refuse } from "./labelling.js";
import { report } from "./state.js";

const DOUBLE_CLICK_MS = 350;

let lastClick = { button: null, time: 0 };

/** In a layout without Latin letters, such as Russian, a key counts as the letter that has its place in QWERTY. */
function keyOf({ key = "", code = "" }) {
  if (code.startsWith("Key") && !/^[ -~]$/.test(key)) return code.slice(3).toLowerCase();
  return code === "Slash" && key === "." ? "/" : key.toLowerCase();
}

export async function attempt(run, ...values) {
  try {
    await run(...values);
  } catch (error) {
    report("command", error);
  }
}

/** A command has `keys`, a `title`, a function to `run` with the event, and `attributes`. It may be one that `repeats`. */
function makeButton({ keys, title, run, repeats, attributes }) {
  const button = element("button", { type: "button", ...attributes }, element("kbd", {}, keys[0]), title);
  button.onmousedown = (event) => event.preventDefault(); // With the focus, Space or Enter would press it again.
  button.onkeydown = (event) => event.repeat && event.key === "Enter" && event.preventDefault();
  button.onclick = (event) => {
    const isQuick = event.detail > 0 && lastClick.button === button && event.timeStamp - lastClick.time < DOUBLE_CLICK_MS;
    lastClick = { button, time: event.timeStamp };
    document.activeElement.closest("input, select")?.blur();
    if (!repeats && (isQuick || event.detail > 1)) refuse("a double click counts once.");
    else attempt(run, event);
  };
  return button;
}

/** `groups` of commands go in the footer. The `dismissals` are the classes that a contact sheet offers. */
export function bindKeys(groups, dismissals) {
  const inSheet = dismissals.map((kind) => ({
    keys: [kind.key],
    title: `Dismiss as ${kind.title.toLowerCase()}`,
    run: (event) => dismissTicked(kind, event),
    attributes: { class: kind.name },
  }));
  byId("keys").append(...groups.map((commands) => element("div", {}, commands.map(makeButton))));
  byId("close-contact").before(...inSheet.map(makeButton));

  addEventListener("keydown", (event) => {
    const key = keyOf(event);
    if (event.target.matches("select, input:not([type=checkbox])")) {
      const leaves = key === "escape" || (key === "enter" && event.target.matches("input:not(#note)"));
      if (leaves) event.preventDefault(), event.target.blur();
      return;
    }
    const hasControl = event.ctrlKey || event.metaKey;
    if (key === "/" && !hasControl && !contactSheet.open) {
      event.preventDefault();
      return byId("text").select(), byId("text").focus();
    }
    if (event.altKey || (hasControl && (key !== "z" || event.shiftKey))) return; // These are the browser's own.
    const command = (contactSheet.open ? inSheet : groups.flat()).find(({ keys }) => keys.some((it) => it.toLowerCase() === key));
    if (!command) return;
    event.preventDefault();
    if (!event.repeat || command.repeats) attempt(command.run, event);
  });

  // A list that was used with the mouse hands the keys back. One that is being typed into keeps them until Esc or Tab.
  let isPointing = false;
  addEventListener("pointerdown", () => (isPointing = true), true);
  addEventListener("keydown", () => (isPointing = false), true);
  addEventListener("change", ({ target }) => isPointing && target.matches("select") && target.blur());
}
