// Follows a decision stream. EventSource would give up on a proxy's 502, and cannot change its token.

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
  let lastId;

  async function listen(attempt) {
    attempt.failAfter(SILENCE_MS);
    const headers = lastId ? { "Last-Event-ID": lastId } : {};
    const reply = await gateway.open(path, { headers, signal: attempt.signal });
    for await (const { event = "decision", data, id } of serverSentEvents(reply.body)) {
      attempt.failAfter(SILENCE_MS);
      attempt.gotThrough ||= id !== undefined;
      const value = data && JSON.parse(data);
      if (event === "reset") heard.beginAgain();
      else if (event === "current") heard.endAgain();
      else if (event === "decision" && value) heard.decide(value);
      else if (event === "erasure" && value.student_id !== null) heard.erase(value.student_id);
      else if (event === "erasure") {
        // The gateway no longer knows who it was, so see who is missing from the current decisions.
        lastId = NO_KNOWN_ID;
        break;
      }
      lastId = heard.isBeginningAgain ? NO_KNOWN_ID : (id ?? lastId);
    }
    throw new Error("the stream of decisions ended");
  }

  gateway.persist(stopping.signal, listen).catch((error) => {
    if (!stopping.signal.aborted && !gateway.closed.aborted) gateway.onError(error);
  });
  return () => stopping.abort();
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
