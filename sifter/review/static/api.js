// The server, and a cache of candidates so that the next ones are here before they are asked for.

const TIMEOUT_MS = 20_000;
const KEPT = 120;
const AT_ONCE = 4; // A browser opens six connections to a server. The other two are left for labels and clicks.

const arrived = new Map();
const coming = new Map();
let ahead = [];

/** An error has the `status` of the server's answer, if there was one. */
export async function request(path, body) {
  const posted = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  let response, text;
  try {
    response = await fetch(`/api/${path}`, { ...posted, signal: AbortSignal.timeout(TIMEOUT_MS) });
    text = await response.text();
  } catch {
    throw new Error("The server does not answer. Is `sifter review` still running?");
  }
  if (response.ok) return JSON.parse(text);
  const detail = response.headers.get("Content-Type") === "application/json" ? JSON.parse(text).detail : text;
  const message = (typeof detail === "string" && detail) || `The server answered with error ${response.status}.`;
  throw Object.assign(new Error(message), { status: response.status });
}

const pathOf = (id) => `candidates/${encodeURIComponent(id)}`;

/** The candidate if it is here, though its source may have changed since. */
export const cached = (id) => arrived.get(id);

export function fetchCandidate(id) {
  if (!coming.has(id)) {
    const keep = (candidate) => {
      arrived.delete(candidate.id);
      arrived.set(candidate.id, candidate);
      if (arrived.size > KEPT) arrived.delete(arrived.keys().next().value);
      return candidate;
    };
    const release = () => {
      coming.delete(id);
      fetchNext();
    };
    coming.set(id, request(pathOf(id)).then(keep).finally(release));
  }
  return coming.get(id);
}

/** Fetch these in order, in place of those that were wanted before. */
export function fetchAhead(ids) {
  ahead = ids;
  fetchNext();
}

function fetchNext() {
  while (ahead.length && coming.size < AT_ONCE) {
    const id = ahead.shift();
    if (!arrived.has(id)) fetchCandidate(id).catch(() => {}); // A fault is reported if the candidate comes to be shown.
  }
}

export const asFiled = (id) => request(`${pathOf(id)}?as_filed=true`);
export const discovery = (id) => request(`${pathOf(id)}/discovery`);
export const alike = (id) => request(`${pathOf(id)}/alike`);
