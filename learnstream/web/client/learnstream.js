// The client for a learnstream gateway, for browsers and Node. learnstream.d.ts describes its use.

import { follow } from "./decisions.js";
import { Gateway, LearnstreamError } from "./gateway.js";
import { Outbox } from "./outbox.js";

export { LearnstreamError };

const LONGEST_QUERY = 4000; // Proxies refuse long addresses.

export class Learnstream {
  #gateway;
  #outbox;
  #names;
  #latest = 0;

  constructor({ gateway = servedFrom(), course = "default", student, group, token, storage, onError } = {}) {
    this.#names = { course, student_id: student, group };
    this.#gateway = new Gateway(gateway, token, onError);
    this.#outbox = new Outbox(this.#gateway, course, student, storage);
  }

  get waiting() {
    return [...this.waitingByStudent.values()].reduce((sum, count) => sum + count, 0);
  }

  get waitingByStudent() {
    return this.#outbox.counts;
  }

  answer(fields) {
    return this.send({ type: "response", ...fields });
  }

  action(fields) {
    return this.send({ type: "action", ...fields });
  }

  send(fields) {
    // The gateway sorts a list by time, so a clock that is set back must not reorder events.
    this.#latest = Math.max(this.#latest, Date.now());
    const made = { event_id: randomId(), timestamp: new Date(this.#latest).toISOString() };
    const given = Object.entries(fields).filter(([, value]) => value !== undefined);
    return this.#outbox.add({ ...this.#names, ...made, ...Object.fromEntries(given) });
  }

  flush({ signal } = {}) {
    return this.#outbox.flush(signal);
  }

  next(request = {}, options = {}) {
    const { course, student_id: student } = this.#names;
    const query = `${new URLSearchParams({ next: true, choice: JSON.stringify(request) })}`;
    const fits = !options.at && query.length <= LONGEST_QUERY;
    return this.#ask("/next", request, options, fits ? { course, student, query } : undefined);
  }

  predict(candidates, options = {}) {
    return this.#ask("/predict", candidates, options);
  }

  state(options = {}) {
    return this.#ask("", undefined, options);
  }

  follow(onDecision, { onErasure } = {}) {
    const { course, student_id, group } = this.#names;
    const query = new URLSearchParams(student_id ? { student_id } : group ? { group } : {});
    return follow(this.#gateway, `v1/courses/${segment(course)}/decisions?${query}`, onDecision, onErasure);
  }

  close() {
    this.#gateway.close();
  }

  async #ask(route, body, { at, signal }, turn) {
    const { course, student_id } = this.#names;
    const query = new URLSearchParams(at ? { at: new Date(at).toISOString() } : {});
    const path = `v1/courses/${segment(course)}/students/${segment(student_id)}${route}?${query}`;
    // The reply must take account of the answers that were given before this call.
    const question = await this.#outbox.caughtUp(signal, turn);
    return question ?? this.#gateway.call(path, body && JSON.stringify(body), signal);
  }
}

function servedFrom() {
  const [, gateway] = import.meta.url.match(/^(https?:.*)\/client\/learnstream\.js/) ?? [];
  if (!gateway) throw new TypeError("give the gateway's address: new Learnstream({ gateway })");
  return gateway;
}

function segment(id) {
  if (id === undefined) throw new TypeError("this call is about one student: new Learnstream({ student })");
  if (id === "." || id === "..") throw new TypeError(`the id "${id}" cannot stand in a browser's address`);
  return encodeURIComponent(id);
}

// crypto.randomUUID is missing from pages that are served without TLS.
function randomId() {
  return [...crypto.getRandomValues(new Uint32Array(4))].map((part) => part.toString(16).padStart(8, "0")).join("");
}
