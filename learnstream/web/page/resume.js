// "Resume practice": its button, the request, and the word on how it went.

import { h } from "./dom.js";
import { isFinal, post } from "./gateway.js";

const NEWS = {
  sending: "Resuming…",
  done: "Practice is resumed. The game can ask this skill again.",
  pending: "The resume is saved, and takes effect shortly.",
};

// By skill, for the student on the screen: {state, eventId, stop, problem}.
let resumes = new Map();
export const forgetResumes = () => (resumes = new Map());
export const wasResumed = (skill) => resumes.has(skill);

// A resume is about one stop. Once the skill stops anew, it can be resumed anew.
function resumeOf({ name, status, stopped_seq: stop }) {
  const known = resumes.get(name);
  return known && (!status.stop || known.stop === stop) ? known : null;
}

// The button outlasts its use, so a second click or Enter lands on it, and does nothing.
export function resumeButton(skill) {
  const state = resumeOf(skill)?.state;
  const used = Object.hasOwn(NEWS, state);
  return (
    (skill.status.stop || used) &&
    h(
      "button",
      { "data-resume": skill.name, "data-stop": skill.stopped_seq, "aria-disabled": used },
      used && state !== "sending" ? "Resumed ✓" : "Resume practice",
    )
  );
}

export function resumeNews(skill) {
  const { state, problem } = resumeOf(skill) ?? {};
  return h("p", { class: problem ? "problem" : "news", role: "status" }, problem ?? NEWS[state] ?? null);
}

export async function resume(button, course, studentId, redraw) {
  if (button.getAttribute("aria-disabled") === "true") return;
  const [skill, stop, own] = [button.dataset.resume, Number(button.dataset.stop), resumes];
  // A second try keeps the first one's id, in case the first did arrive.
  const earlier = own.get(skill);
  const eventId =
    earlier?.stop === stop ? earlier.eventId : `resume-${crypto.getRandomValues(new BigUint64Array(1))[0]}`;
  const report = (news) => {
    own.set(skill, { eventId, stop, ...news });
    redraw();
  };
  report({ state: "sending" });
  try {
    const status = await post({
      type: "resume",
      event_id: eventId,
      course,
      student_id: studentId,
      skills: [skill],
    });
    report({ state: status === "pending" ? "pending" : "done" });
  } catch (error) {
    const problem = isFinal(error)
      ? "Practice was not resumed: your sign-in does not allow it for this student."
      : "Practice may not have been resumed: learnstream did not answer. Try again.";
    report({ state: "failed", problem });
    button.closest("li").querySelector(".problem")?.scrollIntoView({ block: "nearest" });
  }
}
