// The list of sources or candidates. Only the rows in sight exist, so its length costs nothing.

import { byId, element, fixed, milliseconds, replaceIfChanged } from "./dom.js";
import { marksOf, rowKey, state, view } from "./state.js";
import { labelTags, nameTags, sourceTags, tag } from "./tags.js";

const ROW_PIXELS = 42;
const SPARE_ROWS = 4;

export class List {
  #chosenKey = null;

  constructor(onPick) {
    this.box = byId("list");
    this.box.onscroll = () => this.draw();
    // A row is picked by what it is, since the list may have changed since it was drawn.
    this.box.onclick = ({ target }) => {
      const row = state.listed.find(({ id }) => id === target.closest(".row")?.dataset.id);
      if (row) onPick(row);
    };
  }

  /** It scrolls to the chosen row only when that is newly chosen. */
  draw() {
    const { listed, row } = state;
    byId("rows").style.height = `${listed.length * ROW_PIXELS}px`;
    const chosenKey = row && view() + rowKey(row);
    if (row && chosenKey !== this.#chosenKey) {
      const top = listed.indexOf(row) * ROW_PIXELS;
      this.box.scrollTop = Math.min(Math.max(this.box.scrollTop, top + 3 * ROW_PIXELS - this.box.clientHeight), top);
    }
    this.#chosenKey = chosenKey;
    const first = Math.max(Math.floor(this.box.scrollTop / ROW_PIXELS) - SPARE_ROWS, 0);
    const inSight = listed.slice(first, first + this.box.clientHeight / ROW_PIXELS + 2 * SPARE_ROWS);
    replaceIfChanged(byId("rows"), inSight.map((it, index) => drawRow(it, first + index)));
  }
}

function drawRow(row, index) {
  const isSource = view() === "queue";
  const cells = [milliseconds(row.period_s), fixed(row.dm, 1), fixed(row.snr, 1), row.members ?? "", fixed(row.score, 2)];
  const tags = [
    ...labelTags(marksOf(row)),
    ...nameTags(row),
    ...sourceTags(row, row.status),
    isSource && state.arrivals.has(row.key) && tag("new", "just in"),
    row.status === "interference" && tag("interference", "birdie"),
    row.status === "rescued" && tag("rescued"),
    row.moved && tag("neutral", "moved down"),
  ];
  const made = element(
    "div",
    { class: `row ${isSource ? row.status : row.verdict}`, role: "option", title: row.name, "data-id": row.id, "aria-selected": row === state.row },
    element("span", { class: "dot" }),
    cells.map((text) => element("span", {}, text)),
    element("div", { class: "tags" }, tags, element("span", { class: "file" }, element("bdi", {}, row.name))),
  );
  made.style.top = `${index * ROW_PIXELS}px`;
  return made;
}
