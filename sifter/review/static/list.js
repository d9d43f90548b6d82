// The list of sources or candidates. Only the rows in sight exist, so its length costs nothing.

import { byId, element, fixed, milliseconds } from "./dom.js";

const ROW_PIXELS = 28;
const SPARE_ROWS = 10;

export class List {
  rows = [];

  /** `tagOf` gives a row's label as an element, if it has one. */
  constructor(onPick, tagOf) {
    Object.assign(this, { onPick, tagOf, box: byId("list") });
    this.box.onscroll = () => this.draw();
  }

  show(rows) {
    this.rows = rows;
    byId("rows").style.height = `${rows.length * ROW_PIXELS}px`;
  }

  /** Scrolls to it, unless it is already the chosen one. */
  choose(row) {
    const top = this.rows.indexOf(row) * ROW_PIXELS;
    if (top >= 0 && row.id !== this.chosen?.id) {
      const lowest = top + 3 * ROW_PIXELS - this.box.clientHeight;
      this.box.scrollTop = Math.min(Math.max(this.box.scrollTop, lowest), top);
    }
    this.chosen = row;
    this.draw();
  }

  draw() {
    const first = Math.max(Math.floor(this.box.scrollTop / ROW_PIXELS) - SPARE_ROWS, 0);
    const inSight = this.rows.slice(first, first + this.box.clientHeight / ROW_PIXELS + 2 * SPARE_ROWS);
    byId("rows").replaceChildren(...inSight.map((row, index) => this.#drawRow(row, first + index)));
  }

  #drawRow(row, index) {
    const cells = [milliseconds(row.period_s), fixed(row.dm, 1), fixed(row.snr, 1), row.members ?? "", fixed(row.score, 2)];
    const note = row.pulsar && row.status !== "interference" ? row.pulsar + (row.status === "known" ? "" : "?") : "";
    const made = element(
      "div",
      {
        class: `row ${row.status ?? row.verdict}`,
        role: "option",
        title: row.name,
        "aria-selected": row === this.chosen,
        onclick: () => this.onPick(row),
      },
      element("span", { class: "dot" }),
      cells.map((text) => element("span", {}, text)),
      element("span", {}, this.tagOf(row) || note || (row.status === "interference" && "birdie")),
    );
    made.style.top = `${index * ROW_PIXELS}px`;
    return made;
  }
}
