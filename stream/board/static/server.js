// Addresses are relative, so the board also works under a proxy's prefix.

export const NO_ANSWER = "floorcast does not answer, so this page may be out of date.";

export function address(path, query = {}) {
  const given = Object.entries(query).flatMap(([name, value]) => [value].flat().map((v) => [name, v]));
  const text = new URLSearchParams(given.filter(([, value]) => value != null && value !== "")).toString();
  return text ? `${path}?${text}` : path;
}

export const get = (path, query) => call(address(path, query), { cache: "no-store" });

// X-Requested-With tells the server that this is its own page, also where a proxy changes the host.
const POST_HEADERS = { "Content-Type": "application/json", "X-Requested-With": "floorcast" };

export const send = (method, path, body) => call(path, { method, headers: POST_HEADERS, body: JSON.stringify(body) });
export const post = (path, body) => send("POST", path, body);

async function call(path, options) {
  // A page whose own address holds a password may not fetch with it.
  const url = new URL(path, location.origin + location.pathname);
  const answer = await fetch(url, { ...options, signal: AbortSignal.timeout(60_000) }).catch(() => {
    throw new Error(NO_ANSWER);
  });
  const body = await answer.json().catch(() => null);
  if (answer.ok) return body;
  throw Object.assign(new Error(reasonFor(answer.status, body?.detail)), { status: answer.status });
}

function reasonFor(status, detail) {
  if (status === 401) return "The password is no longer accepted. Load the page again to give the new one.";
  if (Array.isArray(detail)) return `${detail[0].loc.findLast((part) => typeof part === "string")}: ${detail[0].msg}.`;
  return detail ?? `floorcast answered with error ${status}.`;
}
