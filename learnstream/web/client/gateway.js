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
    this.onError = (error) => {
      try {
        onError(error);
      } catch (fault) {
        console.error(fault); // A game's own fault must not stop the sending.
      }
    };
    this.closed = this.#closing.signal;
    this.#token = token;
  }

  close() {
    this.#closing.abort();
  }

  // Calls `work` at intervals until the client is closed. It keeps no Node process alive.
  every(milliseconds, work) {
    const timer = setInterval(work, milliseconds);
    timer.unref?.();
    this.closed.addEventListener("abort", () => clearInterval(timer));
  }

  forgetToken() {
    this.#held = undefined;
  }

  // The reply as JSON, once there is one.
  call(path, body, signal) {
    return this.persist(signal, (attempt) => this.callOnce(path, body, attempt));
  }

  // A body makes it a POST.
  async callOnce(path, body, attempt) {
    attempt.failAfter(REPLY_MS);
    const reply = await this.open(path, { method: body ? "POST" : "GET", body, signal: attempt.signal });
    return reply.json();
  }

  // One request; a LearnstreamError unless it succeeds.
  async open(path, options) {
    this.#held ??= typeof this.#token === "function" ? await unlessAborted(this.#token(), options.signal) : this.#token;
    const headers = { ...options.headers, ...(this.#held && { Authorization: `Bearer ${this.#held}` }) };
    // The gateway corrects timestamps by this clock. In the address it would cost a preflight each time.
    if (options.body) Object.assign(headers, { "Content-Type": "application/json", "Sent-At": new Date().toISOString() });
    const reply = await fetch(this.address + path, { ...options, headers }).catch((cause) => {
      throw new Error(
        `${this.address} does not answer. If it is running, its log says whether this page needs --allow-origin.`,
        { cause },
      );
    });
    if (reply.ok) return reply;
    if (reply.status === 401) this.forgetToken();
    const { detail } = await reply.json().catch(() => ({}));
    const retryAfter = Number(reply.headers.get("Retry-After")) || 0;
    throw new LearnstreamError(detail ?? `the reply was ${reply.status}`, reply.status, retryAfter);
  }

  // Calls `work` until it succeeds, is refused for good or is aborted, with ever longer pauses.
  async persist(signal, work) {
    const enders = [this.closed, signal].filter(Boolean);
    for (let pause = FIRST_PAUSE_MS; ; pause = Math.min(2 * pause, LONGEST_PAUSE_MS)) {
      enders.forEach(throwIfAborted);
      const attempt = new Attempt(enders);
      try {
        return await work(attempt);
      } catch (error) {
        enders.forEach(throwIfAborted);
        if (this.#isFinal(error)) throw error;
        if (attempt.gotThrough) pause = FIRST_PAUSE_MS;
        else this.onError(error);
        // The chance keeps a class from all coming back at the same instant.
        await sleep(Math.max(pause * (0.5 + Math.random()), (error.retryAfterSeconds ?? 0) * 1000), enders);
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
  #stopListening;

  constructor(enders) {
    this.signal = this.#controller.signal;
    this.#stopListening = listen(enders, "abort", () => this.end());
  }

  failAfter(milliseconds) {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.end(), milliseconds);
  }

  end() {
    clearTimeout(this.#timer);
    this.#stopListening();
    this.#controller.abort();
  }
}

// Gives a function that ends the listening.
export function listen(targets, type, listener) {
  for (const target of targets) target?.addEventListener?.(type, listener);
  return () => targets.forEach((target) => target?.removeEventListener?.(type, listener));
}

// Safari has `reason` and `throwIfAborted` from 15.4, and `AbortSignal.any` from 17.4.
const reasonOf = (signal) => signal.reason ?? new DOMException("The call was aborted.", "AbortError");

function throwIfAborted(signal) {
  if (signal.aborted) throw reasonOf(signal);
}

// What the promise gives, unless the signal comes first.
export function unlessAborted(promise, signal) {
  return new Promise((resolve, reject) => {
    const abort = () => reject(reasonOf(signal));
    if (signal?.aborted) abort();
    Promise.resolve(promise).then(resolve, reject).finally(listen([signal], "abort", abort));
  });
}

// Ends early on any of the signals, or when the device comes back online.
export function sleep(milliseconds, signals) {
  return new Promise((resolve) => {
    const wake = () => {
      clearTimeout(timer);
      stops.forEach((stop) => stop());
      resolve();
    };
    const timer = setTimeout(wake, milliseconds);
    const stops = [listen(signals, "abort", wake), listen([globalThis], "online", wake)];
  });
}
