// The server, and a small cache of candidates so that the next one is here before it is asked for.

const KEPT = 40;
const candidates = new Map();

export async function request(path, body) {
  const posted = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(`/api/${path}`, posted).catch(() => {
    throw new Error("The server does not answer. Is `sifter review` still running?");
  });
  if (response.ok) return response.json();
  const isJson = response.headers.get("Content-Type") === "application/json";
  const detail = isJson ? (await response.json()).detail : await response.text();
  throw new Error(typeof detail === "string" ? detail : response.statusText);
}

export function candidate(id) {
  if (!candidates.has(id)) {
    const coming = request(`candidates/${encodeURIComponent(id)}`);
    coming.catch(() => candidates.delete(id));
    candidates.set(id, coming);
    if (candidates.size > KEPT) candidates.delete(candidates.keys().next().value);
  }
  return candidates.get(id);
}

export const asFiled = (id) => request(`candidates/${encodeURIComponent(id)}?as_filed=true`);

export const forgetCandidates = () => candidates.clear();
