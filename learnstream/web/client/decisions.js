// Follows a decision stream. EventSource would give up on a proxy's 502, and cannot change its token.

import { listen, sleep } from "./gateway.js";

const POLL_MS = 3000;
const SILENCE_MS = 45_000; // The gateway says something every 15 seconds.
const NO_KNOWN_ID = "unknown"; // The gateway answers an id that it does not know with a reset.

export function follow(gateway, path, onDecision, onErasure = () => {}) {
  const stopping = new AbortController();
  const guarded = (callback) => (value) => {
    try {
      if (!stopping.signal.aborted) callback(value);
    } catch (error) {
      gateway.onError(error);
    }
  };
  const heard = new Heard(guarded(onDecision), guarded(onErasure));
  let lastId, current;
  const line = new Line(gateway.address, () => {
    if (!current) return;
    current.gotThrough = true;
    current.end();
  });

  async function read(attempt) {
    const once = !line.isOurs;
    current = once ? null : attempt;
    attempt.failAfter(SILENCE_MS);
    const headers = lastId ? { "Last-Event-ID": lastId } : {};
    const reply = await gateway.open(once ? `${path}&once=true` : path, { headers, signal: attempt.signal });
    for await (const { event = "decision", data, id } of serverSentEvents(reply.body)) {
      attempt.failAfter(SILENCE_MS);
      attempt.gotThrough ||= id !== undefined;
      const value = data && JSON.parse(data);
      if (event === "reset") heard.beginAgain();
      else if (event === "current") heard.endAgain();
      else if (event === "decision" && value) heard.decide(value);
      else if (["erasure", "departure"].includes(event) && value.student_id !== null) heard.erase(value.student_id);
      else if (event === "erasure") {
        // The gateway no longer knows who it was, so see who is missing from the current decisions.
        lastId = NO_KNOWN_ID;
        break;
      }
      lastId = heard.isBeginningAgain ? NO_KNOWN_ID : (id ?? lastId);
    }
    if (!once) throw new Error("the stream of decisions ended");
  }

  async function keepReading() {
    for (;;) {
      await gateway.persist(stopping.signal, read);
      await sleep(POLL_MS, [stopping.signal, gateway.closed]);
    }
  }

  keepReading().catch((error) => {
    line.close();
    if (!stopping.signal.aborted && !gateway.closed.aborted) gateway.onError(error);
  });
  return () => stopping.abort();
}

// The right to hold a stream open. A browser has six connections to a site for all its tabs, so it
// goes to the listener that was started or looked at last, and the others ask at intervals.
class Line {
  isOurs = !globalThis.document;
  #claimedAt = 0;
  #channel;
  #stops = [];

  constructor(address, onLost) {
    if (!globalThis.document || !globalThis.BroadcastChannel) return;
    const lose = () => {
      this.isOurs = false;
      onLost();
    };
    const claim = () => {
      if (document.hidden) return lose(); // A hidden tab may be frozen, and then hears no claim.
      this.isOurs = true;
      this.#claimedAt = Date.now() + Math.random();
      this.#channel.postMessage(this.#claimedAt);
    };
    this.#channel = new BroadcastChannel(`learnstream:${address}`);
    this.#channel.onmessage = ({ data }) => data > this.#claimedAt && lose();
    this.#stops = [listen([globalThis], "focus", claim), listen([document], "visibilitychange", claim)];
    claim();
  }

  close() {
    this.#stops.forEach((stop) => stop());
    this.#channel?.close();
  }
}

// The latest decision on each student and skill, so that the listener is told only of changes.
class Heard {
  #students = new Map();
  #replacement = null;

  constructor(onDecision, onErasure) {
    Object.assign(this, { onDecision, onErasure });
  }

  get isBeginningAgain() {
    return this.#replacement !== null;
  }

  decide(decision) {
    const students = this.#replacement ?? this.#students;
    const held = students.get(decision.student_id)?.get(decision.skill);
    if (held && (decision.generation - held.generation || decision.seq - held.seq) <= 0) return;
    this.#hold(students, decision);
  }

  erase(student) {
    this.#students.delete(student);
    this.onErasure(student);
  }

  beginAgain() {
    this.#replacement = new Map();
  }

  endAgain() {
    const current = this.#replacement;
    if (!current) return;
    this.#replacement = null;
    for (const [student, skills] of this.#students) {
      const lost = ({ skill, stop }) => stop && !current.get(student)?.has(skill);
      if (!current.has(student) || [...skills.values()].some(lost)) this.erase(student);
    }
    for (const skills of current.values()) {
      for (const decision of skills.values()) this.#hold(this.#students, decision);
    }
  }

  #hold(students, decision) {
    if (!students.has(decision.student_id)) students.set(decision.student_id, new Map());
    const skills = students.get(decision.student_id);
    const changed = decision.reason !== (skills.get(decision.skill)?.reason ?? null);
    skills.set(decision.skill, decision);
    if (changed && students === this.#students) this.onDecision(decision);
  }
}

// Each event's fields. The gateway ends lines with \n, and gives a field once.
async function* serverSentEvents(body) {
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (let read = await reader.read(); !read.done; read = await reader.read()) {
    const blocks = (unfinished + read.value).split("\n\n");
    unfinished = blocks.pop();
    for (const block of blocks) {
      yield Object.fromEntries(block.split("\n").map((line) => line.split(/: (.*)/s, 2)));
    }
  }
}
