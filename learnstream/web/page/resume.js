// "Resume practice": its button, the request, and the word on how it went.

import { h } from "./dom.js";
import { isFinal, post } from "./gateway.js";
import { now } from "./words.js";

const NEWS = {
  sending: "Resuming…",
  done: "Practice is resumed. The game can ask this skill again.",
  pending: "The resume is saved, and takes effect shortly.",
};

const warning = (skill) =>
  `“${skill}” is mastered. Resume practice on it?\n\n` +
  "The game will ask it as an unfinished skill until it is mastered again, and its review date is dropped. " +
  "It still counts as mastered. You cannot undo this here.";

// By skill, for the student on the screen: {state, event, stop, problem}.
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
  const used = state in NEWS;
  return (
    (skill.status.stop || used) &&
    h(
      "button",
      {
        "data-resume": skill.name,
        "data-stop": skill.stopped_seq,
        "data-at": skill.practised_at,
        "data-reason": skill.status.reason,
        "aria-disabled": used,
      },
      used && state !== "sending" ? "Resumed ✓" : "Resume practice",
    )
  );
}

export function resumeNews(skill) {
  const { state, problem } = resumeOf(skill) ?? {};
  const news = state === "done" && skill.earned ? `${NEWS.done} It still counts as mastered.` : NEWS[state];
  return h("p", { class: problem ? "problem" : "news", role: "status" }, problem ?? news ?? null);
}

export async function resume(button, course, studentId, redraw) {
  if (button.getAttribute("aria-disabled") === "true") return;
  const [skill, stop, own] = [button.dataset.resume, Number(button.dataset.stop), resumes];
  if (button.dataset.reason === "mastered" && !confirm(warning(skill))) return;
  // A second try sends the same event, in case the first did arrive.
  const earlier = own.get(skill);
  const event = earlier?.stop === stop ? earlier.event : newResume(course, studentId, skill);
  const report = (news) => {
    own.set(skill, { event, stop, ...news });
    redraw();
  };
  report({ state: "sending" });
  try {
    const status = await send(event, button.dataset.at);
    report({ state: status === "pending" ? "pending" : "done" });
  } catch (error) {
    const cause = error.status === 422 ? error.message : "your sign-in does not allow it for this student";
    const problem = isFinal(error)
      ? `Practice was not resumed: ${cause}.`
      : "Practice may not have been resumed: learnstream did not answer. Try again.";
    report({ state: "failed", problem });
    button.closest("li").querySelector(".problem")?.scrollIntoView({ block: "nearest" });
  }
}

const newResume = (course, studentId, skill) => ({
  type: "resume",
  event_id: `resume-${crypto.getRandomValues(new BigUint64Array(1))[0]}`,
  course,
  student_id: studentId,
  skills: [skill],
});

// With no date, a resume follows every answer, whatever the game's clock says. But only dated events
// count for a student who has come back after an erasure.
async function send(event, practisedAt) {
  try {
    return await post(event);
  } catch (error) {
    if (error.status !== 422 || event.timestamp) throw error;
    event.timestamp = new Date(Math.max(now(), Date.parse(practisedAt) + 1 || 0)).toISOString();
    return post(event);
  }
}
