// What has been said but not yet saved. It is kept in the browser's storage, so it outlasts a reload or a closed tab.
//
// Every tab of a folder sends all of it, oldest first. The server records an action once however often it is sent.

import { request } from "./api.js";

const RETRY_MS = 1500;
const REFUSALS = [400, 404, 413, 422]; // These are faults of one entry, which must not hold up the others.

export class Outbox {
  faults = new Map(); // Why each entry was last not saved, by its action.
  #isSending = false;
  #retry = null;

  constructor(folderId, onChange) {
    Object.assign(this, { folderId, onChange, prefix: `unsaved:${folderId}:` });
    addEventListener("online", () => this.send());
    addEventListener("storage", ({ key }) => key?.startsWith(this.prefix) && onChange());
    addEventListener("beforeunload", (event) => this.fault() && event.preventDefault());
  }

  /** Oldest first. Each has its `action`, the `path` and `body` to post, and the ids of the `folds` that it is about. */
  entries() {
    const keys = Object.keys(localStorage).filter((key) => key.startsWith(this.prefix));
    return keys.map((key) => JSON.parse(localStorage.getItem(key))).filter(Boolean).sort((a, b) => a.time - b.time);
  }

  has = (action) => localStorage.getItem(this.prefix + action) !== null;
  fault = () => [...this.faults].find(([action]) => this.has(action))?.[1];
  refused = () => this.entries().filter(({ action }) => REFUSALS.includes(this.faults.get(action)?.status));

  add(entry) {
    const time = Math.max(Date.now(), (this.entries().at(-1)?.time ?? 0) + 1);
    localStorage.setItem(this.prefix + entry.action, JSON.stringify({ ...entry, time }));
    this.send();
  }

  remove(action) {
    localStorage.removeItem(this.prefix + action);
    this.faults.delete(action);
    this.onChange();
  }

  async send() {
    if (this.#isSending) return;
    this.#isSending = true;
    clearTimeout(this.#retry);
    const refusedFolds = new Set(); // What was said later of the same fold waits, to keep its order.
    const nextEntry = () => this.entries().find(({ folds }) => !folds.some((id) => refusedFolds.has(id)));
    for (let entry = nextEntry(); entry; entry = nextEntry()) {
      try {
        await request(entry.path, { ...entry.body, action: entry.action, folder_id: this.folderId });
        this.remove(entry.action);
      } catch (error) {
        this.faults.set(entry.action, error);
        this.onChange();
        if (!REFUSALS.includes(error.status)) break;
        for (const id of entry.folds) refusedFolds.add(id);
      }
    }
    this.#isSending = false;
    if (this.entries().length) this.#retry = setTimeout(() => this.send(), RETRY_MS);
  }
}
