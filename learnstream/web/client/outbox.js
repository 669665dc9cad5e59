// Events on their way to the gateway: in order, one request at a time, and stored until they arrive.

import { LearnstreamError, unlessAborted } from "./gateway.js";

const EVENTS_AT_ONCE = 200;
const CHARACTERS_AT_ONCE = 200_000;

// The gateway corrects the events' timestamps by how far this clock is from its own.
const withClock = () => `v1/events?sent_at=${new Date().toISOString()}`;

export class Outbox {
  #gateway;
  #prefix;
  #storage;
  #queue = [];
  #sending = null;
  #position = 0;

  // Each event has a storage key of its own, so that two tabs never overwrite each other's.
  constructor(gateway, prefix, storage = localStorageIfAllowed()) {
    this.#gateway = gateway;
    this.#prefix = prefix;
    this.#storage = storage;
    const keys = Array.from({ length: storage?.length ?? 0 }, (_, place) => storage.key(place));
    for (const key of keys.filter((key) => key?.startsWith(prefix)).sort()) {
      this.#position = parseInt(key.slice(prefix.length));
      const json = storage.getItem(key);
      if (json) this.#enqueue(key, json).catch((error) => gateway.closed.aborted || gateway.onError(error));
    }
  }

  get size() {
    return this.#queue.length;
  }

  add(event) {
    this.#position = Math.max(this.#position + 1, Date.now() * 1000);
    const key = `${this.#prefix}${this.#position}:${event.event_id}`;
    const json = JSON.stringify(event);
    try {
      this.#storage?.setItem(key, json);
    } catch (error) {
      this.#gateway.onError(error); // The storage is full. The event is still sent while this page lives.
    }
    return this.#enqueue(key, json);
  }

  // Resolves when the events that are waiting now have been answered, whatever the answer.
  emptied(signal) {
    return unlessAborted(Promise.allSettled([this.#queue.at(-1)?.result]), signal).then(() => {});
  }

  #enqueue(key, json) {
    const entry = { key, json };
    entry.result = new Promise((resolve, reject) => Object.assign(entry, { resolve, reject }));
    this.#queue.push(entry);
    this.#sending ??= this.#sendAll();
    // The caller's own promise, so that a refusal which nobody handles is still reported.
    return entry.result.then();
  }

  async #sendAll() {
    await null; // Events that are added together go together.
    while (this.#queue.length) await this.#send(this.#batch());
    this.#sending = null;
  }

  #batch() {
    let characters = 0;
    const fits = ({ json }, place) => (characters += json.length) <= CHARACTERS_AT_ONCE || place === 0;
    return this.#queue.slice(0, EVENTS_AT_ONCE).filter(fits);
  }

  async #send(batch) {
    try {
      const { results } = await this.#gateway.call(withClock, `[${batch.map(({ json }) => json)}]`);
      for (const [place, entry] of batch.entries()) {
        const result = results[place];
        this.#finish(entry, true);
        if (result.status === "rejected") entry.reject(new LearnstreamError(result.cause, 422));
        else entry.resolve(result);
      }
    } catch (error) {
      if (batch.length > 1 && [403, 413, 422].includes(error.status)) {
        // One event can have the whole request refused.
        for (const entry of batch) await this.#send([entry]);
        return;
      }
      for (const entry of batch) {
        // Unless the event itself is at fault it stays stored, for a later visit with a better token.
        this.#finish(entry, [413, 422].includes(error.status));
        entry.reject(error);
      }
    }
  }

  #finish(entry, forget) {
    if (this.#queue[0] === entry) this.#queue.shift();
    if (forget) this.#storage?.removeItem(entry.key);
  }
}

function localStorageIfAllowed() {
  try {
    return globalThis.window?.localStorage;
  } catch {
    return null; // A browser can deny it, as in a sandboxed frame.
  }
}
