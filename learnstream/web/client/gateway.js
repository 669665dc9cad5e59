// Requests to the gateway, with its token, and what is tried again.

const REPLY_MS = 60_000;
const FIRST_PAUSE_MS = 250;
const LONGEST_PAUSE_MS = 10_000;

export class LearnstreamError extends Error {
  name = "LearnstreamError";

  constructor(message, status, retryAfterSeconds = 0) {
    super(message);
    this.status = status;
    this.retryAfterSeconds = retryAfterSeconds;
  }
}

export class Gateway {
  #token;
  #held;
  #closing = new AbortController();

  constructor(address, token, onError = (error) => console.warn(error)) {
    this.address = String(address).replace(/\/*$/, "/");
    this.onError = onError;
    this.closed = this.#closing.signal;
    this.#token = token;
  }

  close() {
    this.#closing.abort();
  }

  // The reply as JSON, once there is one. A body makes it a POST. A function gives each try its path.
  call(path, body, signal) {
    const headers = body ? { "Content-Type": "application/json" } : {};
    return this.persist(signal, async (attempt) => {
      attempt.failAfter(REPLY_MS);
      const reply = await this.open(path, { method: body ? "POST" : "GET", body, headers, signal: attempt.signal });
      return reply.json();
    });
  }

  // One request; a LearnstreamError unless it succeeds.
  async open(path, options) {
    this.#held ??= typeof this.#token === "function" ? await unlessAborted(this.#token(), options.signal) : this.#token;
    const headers = { ...options.headers, ...(this.#held && { Authorization: `Bearer ${this.#held}` }) };
    const reply = await fetch(this.address + (typeof path === "function" ? path() : path), { ...options, headers }).catch((cause) => {
      throw new Error(
        `${this.address} does not answer. If it is running, its log says whether this page needs --allow-origin.`,
        { cause },
      );
    });
    if (reply.ok) return reply;
    if (reply.status === 401) this.#held = undefined;
    const { detail } = await reply.json().catch(() => ({}));
    const retryAfter = Number(reply.headers.get("Retry-After")) || 0;
    throw new LearnstreamError(detail ?? `the reply was ${reply.status}`, reply.status, retryAfter);
  }

  // Calls `work` until it succeeds, is refused for good or is aborted, with ever longer pauses.
  async persist(signal, work) {
    const ended = AbortSignal.any([this.closed, signal].filter(Boolean));
    for (let pause = FIRST_PAUSE_MS; ; pause = Math.min(2 * pause, LONGEST_PAUSE_MS)) {
      ended.throwIfAborted();
      const attempt = new Attempt(ended);
      try {
        return await work(attempt);
      } catch (error) {
        ended.throwIfAborted();
        if (this.#isFinal(error)) throw error;
        if (attempt.gotThrough) pause = FIRST_PAUSE_MS;
        else this.onError(error);
        // The chance keeps a class from all coming back at the same instant.
        await sleep(Math.max(pause * (0.5 + Math.random()), (error.retryAfterSeconds ?? 0) * 1000), ended);
      } finally {
        attempt.end();
      }
    }
  }

  #isFinal({ status }) {
    if (status === 401) return typeof this.#token !== "function";
    return status < 500 && status !== 408 && status !== 429;
  }
}

// One try at a request, which is given up when it has been silent for too long.
class Attempt {
  gotThrough = false;
  #controller = new AbortController();
  #timer;

  constructor(ended) {
    this.signal = AbortSignal.any([ended, this.#controller.signal]);
  }

  failAfter(milliseconds) {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.end(), milliseconds);
  }

  end() {
    clearTimeout(this.#timer);
    this.#controller.abort();
  }
}

// What the promise gives, unless the signal comes first.
export function unlessAborted(promise, signal) {
  return new Promise((resolve, reject) => {
    const abort = () => reject(signal.reason);
    if (signal?.aborted) abort();
    signal?.addEventListener("abort", abort);
    Promise.resolve(promise)
      .then(resolve, reject)
      .finally(() => signal?.removeEventListener("abort", abort));
  });
}

// Ends early on the signal, or when the device comes back online.
function sleep(milliseconds, signal) {
  return new Promise((resolve) => {
    const wake = () => {
      clearTimeout(timer);
      signal.removeEventListener("abort", wake);
      globalThis.removeEventListener?.("online", wake);
      resolve();
    };
    const timer = setTimeout(wake, milliseconds);
    signal.addEventListener("abort", wake);
    globalThis.addEventListener?.("online", wake);
  });
}
