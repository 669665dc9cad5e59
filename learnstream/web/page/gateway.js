// Calls to the gateway. The token lasts as long as the tab, and never stays in the address.

const TOKEN = "learnstream-token";
const TIMEOUT_MS = 30000;

export class Refusal extends Error {
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

export const hasToken = () => sessionStorage.getItem(TOKEN) !== null;
export const keepToken = (token) => sessionStorage.setItem(TOKEN, encodeURI(token.trim()));

export function get(path, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value);
  return call(`${path}?${new URLSearchParams(given)}`, {});
}

export async function resume(course, studentId, skill) {
  const eventId = `resume-${crypto.getRandomValues(new BigUint64Array(1))[0]}`;
  const event = { type: "resume", event_id: eventId, course, student_id: studentId, skills: [skill] };
  const { results } = await call("v1/events", { method: "POST", body: JSON.stringify(event) });
  if (results[0].status === "rejected") throw new Refusal(422, results[0].cause);
}

async function call(address, options) {
  const headers = hasToken() ? { Authorization: `Bearer ${sessionStorage.getItem(TOKEN)}` } : {};
  const signal = AbortSignal.timeout(TIMEOUT_MS);
  const reply = await fetch(address, { ...options, headers, signal });
  const body = await reply.json();
  if (!reply.ok) throw new Refusal(reply.status, body.detail);
  return body;
}
