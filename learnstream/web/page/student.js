// One student: their skills, their answers over time, and the reasons for their forecast.

import { chosen } from "./address.js";
import { bar, strip, timeline } from "./charts.js";
import { h, name } from "./dom.js";
import { backLink, badge, card, heading, moment, nameOf, shortList, skillLink } from "./parts.js";
import { resumeButton, resumeNews, wasResumed } from "./resume.js";
import { count, date, number, percent, time } from "./words.js";

const RUNNING_ANSWERS = 20;
const LATEST_ANSWERS = 10;
const FEW_CHANGES = 3;
const FEW_REASONS = 6;
const FIGURES = {
  forecast: (share) => `About ${share} of the next answers should be right.`,
  p_correct: (chance) => `The chance of getting the next answer right is ${chance}.`,
  p_mastery: (chance) => `The chance that the skill is mastered is ${chance}.`,
};
const GROUPS = [
  { id: "attention", title: "Needs attention", standings: ["stuck", "struggling"], few: 5 },
  { id: "due", title: "Due for review", standings: ["due"], few: 5 },
  { id: "practising", title: "Still learning", standings: ["practising", "stopped"], few: 6 },
  { id: "mastered", title: "Mastered", standings: ["mastered"], few: 6 },
];

// Each skill's group and place when it was first drawn there, so that rows stay under the pointer.
const places = new Map();
let placed = 0;
export const forgetPlaces = () => places.clear();

function placeOf(skill) {
  const group = GROUPS.find(({ standings }) => standings.includes(skill.standing));
  const known = places.get(skill.name);
  if (!known || (known.group !== group && !wasResumed(skill.name)))
    places.set(skill.name, { group, rank: placed++ });
  return places.get(skill.name);
}

export function studentScreen(student, className) {
  const skills = student.skills
    .map((skill) => ({ skill, ...placeOf(skill) }))
    .sort((a, b) => a.rank - b.rank);
  const [attention, due, learning, mastered] = GROUPS.map((group) => {
    const own = skills.filter((each) => each.group === group).map((each) => each.skill);
    const draw = (skill) => (group.id === "attention" ? troubledSkill : foldedSkill)(skill, student.rests_on);
    return (
      own.length > 0 &&
      card(
        group.id,
        `${group.title}: ${count(own.length, "skill")}`,
        null,
        shortList(group.id, own, group.few, "skill", draw),
      )
    );
  });
  return [
    backLink({ student: "" }, name(chosen().skill || className)),
    heading(nameOf(student), [
      student.name && name(student.student_id),
      student.group && name(student.group),
      student.begun > 0 && `${number(student.mastered)} of ${count(student.begun, "skill")} mastered`,
      !student.started && "not started",
      student.active_at && ["last worked ", moment(student.active_at)],
    ]),
    h(
      "div",
      { class: "columns student" },
      h("div", { class: "stack" }, attention, due, learning),
      h("div", { class: "stack" }, answersCard(student), forecastCard(student), mastered),
    ),
  ];
}

// The one thing to know about a skill: why it stopped, why it is a worry, or what is expected next.
function verdict(skill, figure) {
  if (skill.why)
    return [
      skill.stopped_at && h("span", { class: "quiet" }, "Stopped ", moment(skill.stopped_at), ": "),
      skill.why,
    ];
  if (skill.standing !== "struggling") return FIGURES[figure](percent(skill.status[figure]));
  const last = outcomes(skill).slice(-Math.min(skill.status.attempts, LATEST_ANSWERS));
  return `${last.filter((correct) => !correct).length} of the last ${last.length} answers were wrong.`;
}

const outcomes = (skill) => skill.answers.map(({ correct }) => correct).filter((correct) => correct !== null);
const latest = (skill) => strip(outcomes(skill).slice(-LATEST_ANSWERS));

const troubledSkill = (skill, figure) =>
  h(
    "li",
    { class: "troubled", "data-key": skill.name },
    h(
      "div",
      { class: "first-line" },
      h("div", { class: "toolbar" }, h("h3", {}, skillLink(skill.name)), badge(skill.standing)),
      resumeButton(skill),
    ),
    resumeNews(skill),
    h("p", { class: "verdict" }, verdict(skill, figure), review(skill)),
    h(
      "details",
      {},
      h(
        "summary",
        {},
        h(
          "span",
          { class: "quiet" },
          count(outcomes(skill).length, "answer"),
          skill.practised_at && [" · ", moment(skill.practised_at)],
        ),
        latest(skill),
      ),
      story(skill),
    ),
  );

const foldedSkill = (skill, figure) =>
  h(
    "li",
    { "data-key": skill.name },
    h(
      "details",
      {},
      h(
        "summary",
        {},
        h("h3", {}, name(skill.name)),
        h("span", { class: "quiet" }, moment(skill.practised_at)),
        latest(skill),
      ),
      h("div", { class: "first-line" }, badge(skill.standing), resumeButton(skill)),
      resumeNews(skill),
      h("p", { class: "verdict" }, verdict(skill, figure), review(skill)),
      story(skill),
    ),
  );

const review = ({ standing, status }) => [
  status.review_at && ` Review ${standing === "due" ? "has been due since" : "is due on"} ${date(status.review_at)}.`,
  status.retry_at && ` It can be tried again from ${date(status.retry_at)}.`,
  status.mastered_at && status.reason !== "mastered" && ` It was mastered on ${date(status.mastered_at)}.`,
];

const story = (skill) => [
  skill.answers.length > 0 && [
    h("p", { class: "quiet" }, "The chance of a right answer, after each answer"),
    timeline(
      skill.answers.map(({ at, p_correct: value, correct }) => ({ at, value, correct })),
      1,
      percent,
      `${count(outcomes(skill).length, "answer")} from ${date(skill.answers[0].at)} to ${date(skill.answers.at(-1).at)}`,
    ),
  ],
  h(
    "div",
    { class: "changes quiet" },
    shortList(
      "changes",
      skill.stops.map((text, place) => [text, skill.stop_times[place]]).reverse(),
      FEW_CHANGES,
      "change",
      ([text, at]) => h("li", {}, at && h("time", { datetime: at }, `${date(at)}, ${time(at)}: `), text),
    ),
  ),
];

function answersCard({ answers, concerns }) {
  if (!answers.length) return card("answers", "Answers", null, h("p", { class: "calm" }, "No answers yet."));
  const shareRight = (some) => some.filter(([, correct]) => correct).length / some.length;
  const points = answers
    .map(([at], place) => ({
      at,
      value: shareRight(answers.slice(Math.max(place + 1 - RUNNING_ANSWERS, 0), place + 1)),
    }))
    .slice(answers.length > RUNNING_ANSWERS ? RUNNING_ANSWERS / 2 : 0); // The first few swing wildly.
  const lead = `${count(answers.length, "answer")} since ${date(answers[0][0])}, ${percent(shareRight(answers))} of them right.`;
  return card(
    "answers",
    "Answers over time",
    lead,
    worries(concerns, ["struggling"]),
    h("p", { class: "quiet" }, `The share right among the last ${RUNNING_ANSWERS}`),
    timeline(
      points,
      1,
      percent,
      `The share of right answers over time, ending at ${percent(points.at(-1).value)}`,
    ),
  );
}

const worries = (concerns, kinds) =>
  h(
    "p",
    { class: "worries" },
    concerns
      .filter(({ kind }) => kinds.includes(kind))
      .map(({ kind, text }) => h("span", { class: `concern ${kind}` }, text)),
  );

function forecastCard({ posttest, maximum_score: marks, scores, score_times: times, explanation, concerns }) {
  if (!posttest) return null;
  const range = posttest.interval?.map((end) => end.toFixed(0)).join(" and ");
  const points = scores.map(([, value], place) => ({ at: times[place], value }));
  return card(
    "forecast",
    `Expected test score: ${posttest.expected_score.toFixed(1)} of ${marks}`,
    range ? `Four in five such students score between ${range}.` : null,
    worries(concerns, ["low", "falling"]),
    points.length > 0 &&
      timeline(
        points,
        marks,
        number,
        `Expected score, from ${points[0].value.toFixed(1)} to ${points.at(-1).value.toFixed(1)}`,
      ),
    reasons(explanation),
  );
}

const SOURCES = { skill: "Skill", play: "Play", profile: "Profile" };

function reasons([baseline, ...parts]) {
  const widest = Math.max(0.1, ...parts.map(({ marks }) => Math.abs(marks)));
  const reason = ({ kind, name: label, marks }) =>
    h(
      "li",
      { class: "reason", "data-key": `${kind} ${label}` },
      h("span", {}, h("span", { class: "quiet" }, `${SOURCES[kind]}: `), name(label)),
      bar(
        marks < 0 ? { blank: widest + marks, stuck: -marks } : { blank: widest, mastered: marks },
        2 * widest,
        marks < 0 ? "lowers it" : "raises it",
      ),
      h("b", {}, `${marks < 0 ? "−" : "+"}${Math.abs(marks).toFixed(1)}`),
    );
  return [
    h("h3", {}, "Why"),
    h(
      "p",
      { class: "quiet" },
      `The forecast starts from ${baseline.marks.toFixed(1)}. These raise and lower it:`,
    ),
    shortList("reasons", parts, FEW_REASONS, "reason", reason),
  ];
}
