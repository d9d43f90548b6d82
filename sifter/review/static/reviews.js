// What reviewers have said: the server's last word, with what this tab has said since laid over it.
//
// A mark is one reviewer's label on one fold. It is `whole` if it stands for the fold's source, which `key` names.

import { Outbox } from "./outbox.js";

const MOST_UNDOS = 1000;

function newAction() {
  return [...crypto.getRandomValues(new Uint8Array(12))].map((byte) => byte.toString(16).padStart(2, "0")).join("");
}

export class Reviews {
  #laidOver; // Entries of the outbox, saved or not, that the server's last word may lack.
  #undos; // This tab's own actions, so that no tab undoes another's work.

  constructor(queue, onChange) {
    this.classes = new Map(queue.classes.map((kind) => [kind.name, kind]));
    Object.assign(this, { tiers: queue.tiers, byPromise: queue.by_promise });
    this.outbox = new Outbox(queue.folder_id, onChange);
    this.#laidOver = this.outbox.entries();
    this.#keepUndos(`undos:${queue.folder_id}`);
    this.take(queue.reviews, []);
    this.outbox.send();
  }

  /** They are in the tab's storage only between two loads, since a duplicated tab gets a copy of that storage. */
  #keepUndos(key) {
    this.#undos = JSON.parse(sessionStorage.getItem(key)) ?? [];
    addEventListener("pageshow", () => sessionStorage.removeItem(key));
    addEventListener("pagehide", () => sessionStorage.setItem(key, JSON.stringify(this.#undos.slice(-MOST_UNDOS))));
    sessionStorage.removeItem(key);
  }

  /** The entries that have left the outbox. An answer that is asked for from now on holds them. */
  settled = () => this.#laidOver.filter(({ action }) => !this.outbox.has(action));

  take(stored, settled) {
    this.stored = stored;
    this.#laidOver = this.#laidOver.filter((entry) => !settled.includes(entry));
    this.#index();
  }

  #index() {
    const stored = this.stored.labels.map(([id, key, reviewer, label, whole, name]) => ({ id, key, reviewer, label, whole, name }));
    const newest = new Map([...stored, ...this.#laidOver.flatMap(({ marks }) => marks)].map((mark) => [mark.id + mark.reviewer, mark]));
    this.byFold = new Map();
    this.bySource = new Map();
    const add = (index, key, mark) => index.get(key)?.push(mark) ?? index.set(key, [mark]);
    for (const mark of newest.values()) {
      if (!this.byPromise.includes(mark.label)) continue; // It was reset.
      add(this.byFold, mark.id, mark);
      add(this.bySource, mark.key, mark);
    }
  }

  ofFold = (id) => this.byFold.get(id) ?? [];
  ofMembers = (key) => this.bySource.get(key) ?? [];

  /** Each reviewer's most promising mark of those that stand for the source. */
  ofSource(key) {
    const rank = ({ label }) => this.byPromise.indexOf(label);
    const marks = this.ofMembers(key).filter(({ whole }) => whole).sort((a, b) => rank(a) - rank(b));
    return marks.filter((mark, index) => index === marks.findIndex(({ reviewer }) => reviewer === mark.reviewer));
  }

  titleOf = (label) => this.classes.get(label)?.title ?? label;
  hasTier = (key) => this.ofMembers(key).some(({ label }) => this.tiers.includes(label));
  isBelieved = (key) => this.ofMembers(key).some(({ label }) => this.classes.get(label)?.is_pulsar);
  isUnsaved = ({ action }) => Boolean(action) && this.outbox.has(action);
  isSplit = (id) => this.#laidOver.findLast(({ split }) => split?.id === id)?.split.apart ?? this.stored.splits.includes(id);

  notesOn(key) {
    const added = this.#laidOver.filter(({ note }) => note?.key === key).map(({ note, action }) => ({ ...note, action }));
    const notes = new Map([...added, ...(this.stored.notes[key] ?? [])].map((note) => [note.action, note]));
    for (const { body } of this.#laidOver) notes.delete(body.undoes);
    return [...notes.values()].sort((a, b) => (a.utc ?? "~").localeCompare(b.utc ?? "~"));
  }

  /** Each of these returns the new entry. `words` name it to the reviewer. `best` is the first row's best member. */
  label(reviewer, rows, label, words) {
    const action = newAction();
    const isTier = this.tiers.includes(label);
    const marks = rows.map(({ id, key, best, name }) => ({ id, key, reviewer, label, whole: isTier || id === best, name, action }));
    const before = marks.map((mark) => this.ofFold(mark.id).find((old) => old.reviewer === reviewer) ?? { ...mark, label: null });
    const [first, ...others] = rows;
    const body = { reviewer, label, candidate: first.id, best: first.best, also: others.map(({ id }) => id) };
    return this.#say({ action, path: "labels", body, folds: rows.map(({ id }) => id), marks, words }, { marks: before });
  }

  split(reviewer, { id }, apart, words) {
    const entry = { path: "splits", body: { reviewer, candidate: id, apart }, folds: [id], split: { id, apart }, words };
    return this.#say(entry, { split: { id, apart: !apart } });
  }

  note(reviewer, { id, key }, text, words) {
    return this.#say({ path: "notes", body: { reviewer, candidate: id, text }, folds: [id], note: { key, reviewer, text }, words }, {});
  }

  removeNote(reviewer, { id }, undoes, words) {
    this.#undos = this.#undos.filter(({ body }) => body.undoes !== undoes);
    return this.#say({ path: "undo", body: { reviewer, undoes }, folds: [id], words });
  }

  /** Take back the last thing that this tab said under that name, if there is one. */
  undo(reviewer) {
    const index = this.#undos.findLastIndex(({ body }) => body.reviewer === reviewer);
    return index < 0 ? null : this.#say(this.#undos.splice(index, 1)[0]);
  }

  /** `reverse` is what is to be laid over when the entry is undone. */
  #say(given, reverse) {
    const entry = { action: newAction(), marks: [], ...given };
    this.outbox.add(entry);
    this.#laidOver.push(entry);
    if (reverse) {
      const body = { reviewer: entry.body.reviewer, undoes: entry.action };
      this.#undos.push({ path: "undo", body, folds: entry.folds, words: `undoing ${entry.words}`, ...reverse });
    }
    this.#index();
    return entry;
  }
}
