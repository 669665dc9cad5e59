// One student: their skills, their answers over time, and the reasons for their forecast.

import { chosen } from "./address.js";
import { bar, strip, timeline } from "./charts.js";
import { h, name } from "./dom.js";
import { backLink, badge, card, fading, heading, moment, nameOf, quiet, separated, shortList, skillLink } from "./parts.js";
import { resumeButton, resumeNews, wasResumed } from "./resume.js";
import { ownTestsCard } from "./tests.js";
import { count, date, last, now, number, percent, time } from "./words.js";

const FEW_SKILLS = 5;
const RUNNING_ANSWERS = 20;
const MANY_ANSWERS = 1000;
const LATEST_ANSWERS = 10;
const FEW_CHANGES = 3;
const FEW_REASONS = 6;
const LEAST_MARKS = 0.05;
const FIGURES = {
  forecast: (share) => `About ${share} of the next answers should be right.`,
  p_correct: (chance) => `The chance of getting the next answer right is ${chance}.`,
  p_mastery: (chance) => `The chance that the skill is mastered is ${chance}.`,
};
const troubleAt = (skill) => skill.stopped_at ?? skill.practised_at;
const latestFirst = (a, b) => new Date(troubleAt(b)) - new Date(troubleAt(a));
const weakestFirst = (a, b) => a.chance.today - b.chance.today;
// `told` is how the heading counts the group's masteries. With no `order`, the latest practised lead.
const GROUPS = [
  {
    id: "attention",
    title: "Needs attention",
    told: "now needing attention",
    standings: ["stuck", "struggling"],
    order: latestFirst,
  },
  { id: "lapsed", title: "Mastered, then lapsed", told: "lapsed", standings: ["lapsed"], order: weakestFirst },
  { id: "due", title: "Mastered, due for review", told: "due for review", standings: ["due"], order: weakestFirst },
  { id: "mastered", title: "Mastered, not yet due", told: "not yet due", standings: ["mastered"] },
  { id: "practising", title: "Still learning", standings: ["practising", "stopped"] },
  { id: "placed", title: "Placed, so taken as known", standings: ["placed"] },
];

// Each skill as it was before a resume on this screen, so that its row and its button stay put.
const places = new Map();
export const forgetPlaces = () => places.clear();

export function studentScreen(student, className, tests) {
  const skills = new Map(student.skills.map((skill) => [skill.name, skill]));
  for (const skill of student.skills) if (!wasResumed(skill.name)) places.set(skill.name, skill);
  const inGroup = ({ standings }, some) => some.filter(({ standing }) => standings.includes(standing));
  const [attention, lapsed, due, mastered, learning, placed] = GROUPS.map((group) => {
    const kept = student.skills.map((skill) => places.get(skill.name));
    const own = inGroup(group, kept).sort(group.order ?? (() => 0));
    const troubled = group.id === "attention";
    const today = own.filter((skill) => troubled && date(troubleAt(skill)) === date(now())).length;
    const draw = (skill) => (troubled ? troubledSkill : foldedSkill)(skills.get(skill.name), student.rests_on);
    return (
      own.length > 0 &&
      card(
        group.id,
        `${group.title}: ${count(own.length, "skill")}`,
        group.order === weakestFirst && "The chance of a right answer, the weakest first.",
        shortList(group.id, own, Math.max(FEW_SKILLS, today), "skill", draw),
      )
    );
  });
  const earned = student.skills.filter((skill) => skill.earned);
  const parts = GROUPS.filter((group) => inGroup(group, earned).length)
    .map((group) => `${number(inGroup(group, earned).length)} ${group.told}`)
    .reverse();
  return [
    backLink({ student: "" }, name(chosen().test || chosen().skill || className)),
    heading(nameOf(student), [
      student.name && name(student.student_id),
      student.group && name(student.group),
      !student.started && "not started",
      student.active_at && ["last worked ", moment(student.active_at)],
      student.begun > 0 && [
        `${number(student.mastered)} of ${count(student.begun, "skill")} mastered`,
        parts.length > 0 && [" (", separated(parts, ", "), ")"],
      ],
    ]),
    h(
      "div",
      { class: "columns student" },
      h("div", { class: "stack" }, attention, due, lapsed),
      h(
        "div",
        { class: "stack" },
        answersCard(student),
        forecastCard(student),
        ownTestsCard(tests),
        learning,
        mastered,
        placed,
      ),
    ),
  ];
}

// What to know about a skill: why it stopped or is a worry, what is expected today, and what is next.
function verdict(skill, figure) {
  const { standing, status, earned } = skill;
  const isAhead = (at) => new Date(at) > now();
  return separated(
    [
      state(skill, figure),
      earned && (status.mastered_at ? `It was mastered on ${date(status.mastered_at)}.` : "It was mastered."),
      standing === "lapsed" && "Wrong answers have reopened practice.",
      standing === "placed" && "Other answers make it very likely known, so it is only checked now and then.",
      status.review_at &&
        `Review ${isAhead(status.review_at) ? "is due on" : "has been due since"} ${date(status.review_at)}.`,
      status.retry_at &&
        (isAhead(status.retry_at)
          ? `Set aside until ${date(status.retry_at)}, ${time(status.retry_at)}.`
          : "Its rest is over, so the game can ask it again."),
    ],
    " ",
  );
}

function state(skill, figure) {
  const { standing, status, chance, stopped_at: stoppedAt } = skill;
  if (skill.why && status.reason !== "mastered")
    return [stoppedAt && quiet("Stopped ", moment(stoppedAt), ": "), skill.why];
  if (standing === "struggling") {
    const marks = lastOutcomes(skill);
    return `${marks.filter(Boolean).length} of the last ${marks.length} answers were right.`;
  }
  if (!skill.earned) return standing !== "placed" && FIGURES[figure](percent(status[figure]));
  const was = chance.was === null ? "" : `, and was ${percent(chance.was)} after the last answer`;
  return `The chance of a right answer is ${percent(chance.today)} today${was}.`;
}

const outcomes = (skill) => skill.answers.map(({ correct }) => correct).filter((correct) => correct !== null);
// Since any resume, as the rules count them.
const lastOutcomes = (skill) =>
  skill.status.attempts ? outcomes(skill).slice(-Math.min(skill.status.attempts, LATEST_ANSWERS)) : [];
const latest = (skill) => strip(lastOutcomes(skill));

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
    h("p", { class: "verdict" }, verdict(skill, figure)),
    h(
      "details",
      {},
      h(
        "summary",
        {},
        quiet(count(outcomes(skill).length, "answer"), skill.practised_at && [" · ", moment(skill.practised_at)]),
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
        skill.standing === "stopped" && badge(skill.standing),
        h("span", { class: "quiet when" }, moment(skill.practised_at)),
        skill.earned ? h("span", { class: "aside" }, fading(skill.chance)) : latest(skill),
      ),
      h("div", { class: "first-line" }, badge(skill.standing), resumeButton(skill)),
      resumeNews(skill),
      h("p", { class: "verdict" }, verdict(skill, figure)),
      story(skill),
    ),
  );

const story = (skill) => [
  skill.answers.length > 0 && [
    h("p", { class: "quiet" }, "The chance of a right answer, after each answer"),
    timeline(
      skill.answers.map(({ at, p_correct: value, correct }) => ({ at, value, correct })),
      1,
      percent,
      `${count(outcomes(skill).length, "answer")} from ${date(skill.answers[0].at)} to ${date(last(skill.answers).at)}`,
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
  const running = answers.length > MANY_ANSWERS ? 5 * RUNNING_ANSWERS : RUNNING_ANSWERS;
  const points = answers
    .map(([at], place) => ({
      at,
      value: shareRight(answers.slice(Math.max(place + 1 - running, 0), place + 1)),
    }))
    .slice(answers.length > running ? running / 2 : 0); // The first few swing wildly.
  const lead = `${count(answers.length, "answer")} since ${date(answers[0][0])}, ${percent(shareRight(answers))} of them right.`;
  return card(
    "answers",
    "Answers over time",
    lead,
    worries(concerns, ["struggling"]),
    h("p", { class: "quiet" }, `The share right among the last ${running}`),
    timeline(
      points,
      1,
      percent,
      `The share of right answers over time, ending at ${percent(last(points).value)}`,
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
        `Expected score, from ${points[0].value.toFixed(1)} to ${last(points).value.toFixed(1)}`,
      ),
    reasons(explanation),
  );
}

const SOURCES = { skill: "Skill", play: "Play", profile: "Profile" };

function reasons([baseline, ...all]) {
  const parts = all.filter(({ marks }) => Math.abs(marks) >= LEAST_MARKS);
  const widest = Math.max(0.1, ...parts.map(({ marks }) => Math.abs(marks)));
  const reason = ({ kind, name: label, marks }) =>
    h(
      "li",
      { class: "reason", "data-key": `${kind} ${label}` },
      h("span", {}, quiet(`${SOURCES[kind]}: `), name(label)),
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
    all.length > parts.length &&
      h("p", { class: "quiet" }, `Not listed: ${number(all.length - parts.length)} that hardly move it.`),
  ];
}
