// Calls to the gateway. A teacher's sign-in is a cookie, which no script can read.

const TIMEOUT_MS = 20000;

export class Refusal extends Error {
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

// The gateway is there and has said no, so asking again would not help.
export const isFinal = (error) => error instanceof Refusal && error.status < 500 && error.status !== 429;

const withQuery = (path, query) =>
  `${path}?${new URLSearchParams(Object.entries(query).filter(([, value]) => value))}`;

let latest = {};

// The reply's JSON. A reply with an ETag is kept, and fetched again only when it has changed.
export async function get(path, query = {}) {
  const address = withQuery(path, query);
  const kept = latest.address === address ? latest : null;
  const reply = await call(address, { headers: kept ? { "If-None-Match": kept.tag } : {} });
  if (reply.status === 304) return kept.body;
  const body = await reply.json();
  if (reply.headers.has("ETag")) latest = { address, body, tag: reply.headers.get("ETag") };
  return body;
}

export const getFile = async (path, query) => (await call(withQuery(path, query), {})).blob();

export const signIn = (token) => call("v1/session", { method: "POST", body: token });

export async function signOut() {
  latest = {};
  await call("v1/session", { method: "DELETE" });
}

// The event's result: "applied", "duplicate" or "pending".
export async function post(event) {
  const reply = await call("v1/events", { method: "POST", body: JSON.stringify(event) });
  const [result] = (await reply.json()).results;
  if (result.status === "rejected") throw new Refusal(422, result.cause);
  return result.status;
}

async function call(address, options) {
  // The cookie counts only beside this header, which another site cannot send with it.
  const headers = { ...options.headers, "X-Class-Page": "1" };
  // Safari 15 has no AbortSignal.timeout.
  const patience = new AbortController();
  setTimeout(() => patience.abort(), TIMEOUT_MS);
  const reply = await fetch(address, { ...options, headers, signal: patience.signal });
  if (reply.ok || reply.status === 304) return reply;
  // A proxy's own error page is not JSON.
  const { detail } = await reply.json().catch(() => ({ detail: `error ${reply.status}` }));
  throw new Refusal(reply.status, detail);
}
