// Events on their way to the gateway: in order, one request at a time, and stored until they arrive.
// Tabs and students share the storage, and each client sends all that it may. A repeat does no harm.

import { LearnstreamError, unlessAborted } from "./gateway.js";

const EVENTS_AT_ONCE = 200;
const CHARACTERS_AT_ONCE = 200_000;
const LOOK_MS = 5000;
const REFUSAL_MS = 300_000;
const PLAY = ["response", "action", "profile", "resume"];
// learnstream:["GATEWAY","COURSE","STUDENT"]:POSITION:EVENT_ID. All before the position is the owner.
const KEY = /^(learnstream:\[(?:"(?:[^"\\]|\\.)*"|[^"\]])*\]:)(\d+):/s;

// The keys of events whose results a client of this page has promised. Another student's client
// leaves them alone, since a repeat comes back without outputs.
const promised = new Set();

export class Outbox {
  #gateway;
  #owner;
  #storage;
  #entries = new Map();
  #refusals = new Map(); // By entry, why it has to stay.
  #sending = null;
  #position = 0;

  // Each event has a storage key of its own, so that two tabs never overwrite each other's.
  constructor(gateway, course, student, storage = localStorageIfAllowed()) {
    this.#gateway = gateway;
    this.#owner = `learnstream:${JSON.stringify([gateway.address, course, student])}:`;
    this.#storage = storage;
    if (storage) {
      gateway.every(LOOK_MS, () => this.#start());
      gateway.every(REFUSAL_MS, () => this.#refusals.clear());
    }
    if (this.#unsent().length) this.#start();
  }

  // The number of unsent events of each student.
  get counts() {
    const counts = new Map();
    for (const { event } of this.#unsent()) counts.set(event.student_id, (counts.get(event.student_id) ?? 0) + 1);
    return counts;
  }

  add(event) {
    const key = `${this.#owner}${Math.max(this.#position + 1, Date.now() * 1000)}:${event.event_id}`;
    const entry = this.#enter(key, JSON.stringify(event));
    try {
      this.#storage?.setItem(key, entry.json);
    } catch (error) {
      this.#gateway.onError(error); // The storage is full. The event is still sent while this page lives.
    }
    this.#start();
    promised.add(key);
    return new Promise((resolve, reject) => (entry.promise = { resolve, reject }));
  }

  // Waits until all has been tried, and fails if some of the owner's events had to stay.
  async flush(signal) {
    this.#forgetRefusals(this.#owner);
    const entries = this.#due();
    await this.#tried(entries, signal);
    const refused = entries.find((entry) => entry.owner === this.#owner && this.#refusals.has(entry));
    if (refused) throw this.#refusals.get(refused);
  }

  // Waits until the owner's events have been tried. The request that takes the last of them, if it
  // is the turn's student's, also asks the turn's query, and this gives the question that came.
  async caughtUp(signal, turn) {
    const entries = this.#due().filter(({ owner }) => owner === this.#owner);
    const last = entries[entries.length - 1];
    if (turn && last?.event.student_id === turn.student && last.event.course === turn.course) last.turn = turn;
    await this.#tried(entries, signal);
    return turn?.question;
  }

  async #tried(entries, signal) {
    while (entries.some((entry) => this.#entries.get(entry.key) === entry && this.#isDue(entry))) {
      await unlessAborted(this.#start(), signal);
    }
  }

  #enter(key, json) {
    const [, owner, position] = key.match(KEY);
    const entry = { key, json, owner, position: Number(position), event: parsed(json) };
    this.#position = Math.max(this.#position, entry.position);
    this.#entries.set(key, entry);
    this.#forgetRefusals(owner); // It must not overtake them.
    return entry;
  }

  // Oldest first, after taking in what other clients have stored or sent.
  #unsent() {
    const storage = this.#storage;
    const prefix = `learnstream:[${JSON.stringify(this.#gateway.address)},`;
    const keys = new Set(Array.from({ length: storage?.length ?? 0 }, (_, place) => storage.key(place)));
    for (const key of keys) {
      const json = !this.#entries.has(key) && key?.startsWith(prefix) && KEY.test(key) && storage.getItem(key);
      if (json) this.#enter(key, json).isFound = true;
    }
    for (const { key, isFound } of this.#entries.values()) if (isFound && !keys.has(key)) this.#entries.delete(key);
    return [...this.#entries.values()].sort((one, other) => one.position - other.position);
  }

  #due() {
    return this.#unsent().filter((entry) => this.#isDue(entry));
  }

  // Of others' events only play is sent, or a child could leave a regrade for a teacher's token.
  #isDue(entry) {
    const { key, owner, event } = entry;
    return !this.#refusals.has(entry) && (owner === this.#owner || (PLAY.includes(event.type) && !promised.has(key)));
  }

  #forgetRefusals(owner) {
    for (const entry of this.#refusals.keys()) if (entry.owner === owner) this.#refusals.delete(entry);
  }

  // Sends all that is due. The promise is that of the request under way.
  #start() {
    this.#sending ??= this.#sendBatch().then(() => {
      this.#sending = null;
      if (this.#due().length) this.#start();
    });
    return this.#sending;
  }

  // One owner's oldest events, and first this client's own, since its player waits for them.
  #batch() {
    const due = this.#due();
    const first = due.find(({ owner }) => owner === this.#owner) ?? due[0];
    if (first?.goesAlone) return [first];
    let characters = 0;
    const fits = ({ json }, place) => (characters += json.length) <= CHARACTERS_AT_ONCE || place === 0;
    return due.filter(({ owner }) => owner === first.owner).slice(0, EVENTS_AT_ONCE).filter(fits);
  }

  async #sendBatch() {
    await null; // Events that are added together go together.
    let batch = [];
    try {
      await this.#gateway.persist(undefined, async (attempt) => {
        batch = this.#batch();
        if (batch.length) await this.#post(batch, attempt);
      });
    } catch (error) {
      if (this.#gateway.closed.aborted) this.#keep(this.#due(), error);
      else this.#refused(batch, error);
    }
  }

  async #post(batch, attempt) {
    const { turn } = batch[batch.length - 1];
    const path = turn ? `v1/events?${turn.query}` : "v1/events";
    const { results, next } = await this.#gateway.callOnce(path, `[${batch.map(({ json }) => json)}]`, attempt);
    if (turn) turn.question = next;
    for (const [place, entry] of batch.entries()) {
      const result = results[place];
      this.#finish(entry, result.status === "rejected" ? new LearnstreamError(result.cause, 422) : result);
    }
  }

  #refused(batch, error) {
    const [first] = batch;
    const isAlike = ({ owner, event: { type, course, student_id } }) =>
      PLAY.includes(type) && owner === first.owner && course === first.event.course && student_id === first.event.student_id;
    // One event can have the whole request refused. But a token takes all of a student's play, or none.
    const isEventsFault = [413, 422].includes(error.status) || (error.status === 403 && !batch.every(isAlike));
    if (!isEventsFault) this.#keep(this.#due().filter((entry) => batch.includes(entry) || isAlike(entry)), error);
    else if (batch.length === 1) this.#finish(first, error);
    else for (const entry of batch) entry.goesAlone = true;
  }

  // They wait for a better token, or for another client.
  #keep(entries, error) {
    if (entries[0]?.owner === this.#owner) this.#gateway.forgetToken();
    if (entries.length && !entries.some(({ promise }) => promise) && !this.#gateway.closed.aborted) {
      const whose = JSON.stringify(entries[0].event.student_id);
      this.#gateway.onError(new LearnstreamError(`events of ${whose} stay on this device: ${error.message}`, error.status));
    }
    for (const entry of entries) {
      this.#refusals.set(entry, error);
      entry.isFound ||= this.#storage?.getItem(entry.key) === entry.json;
      settle(entry, error);
    }
  }

  #finish(entry, outcome) {
    this.#entries.delete(entry.key);
    this.#storage?.removeItem(entry.key);
    if (outcome instanceof Error && !entry.promise) this.#gateway.onError(outcome);
    settle(entry, outcome);
  }
}

function settle(entry, outcome) {
  if (!entry.promise) return;
  promised.delete(entry.key);
  entry.promise[outcome instanceof Error ? "reject" : "resolve"](outcome);
  entry.promise = null;
}

function parsed(json) {
  try {
    return JSON.parse(json) ?? {};
  } catch {
    return {}; // The gateway says what is wrong with it.
  }
}

function localStorageIfAllowed() {
  try {
    return globalThis.window?.localStorage;
  } catch {
    return null; // A browser can deny it, as in a sandboxed frame.
  }
}
