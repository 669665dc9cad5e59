// The class: who needs the teacher now, what to reteach, and every student.

import { chosen } from "./address.js";
import { bar, strip } from "./charts.js";
import { h, name } from "./dom.js";
import { card, heading, moment, separated, shortList, skillLink, studentLink } from "./parts.js";
import { studentsCard } from "./students.js";
import { count, number, percent } from "./words.js";

const FEW = 5;
const FEW_IN_NEED = 6;

export function classScreen(view, title, downloadFailed, checks) {
  if (!view.students) return emptyClass();
  return [
    heading(
      title,
      facts(view),
      h("button", { "data-jump": "search" }, "Find a student"),
      h("button", { "data-download": title }, "Download gradebook"),
    ),
    h(
      "p",
      { id: "download-problem", class: "problem", role: "alert" },
      downloadFailed && "The gradebook could not be downloaded. Try again.",
    ),
    h("div", { class: "columns" }, helpCard(view), reteachCard(view)),
    h("div", { class: "columns lesser" }, questionsCard(view.questions), reviewsCard(view), testCard(view)),
    checks.length > 0 && h("div", { class: "columns lesser" }, checks.map(checkCard)),
    studentsCard(view),
  ];
}

const emptyClass = () =>
  h(
    "section",
    { class: "card message" },
    h("h1", { tabindex: -1 }, "No students yet"),
    h("p", {}, "Students appear here once they are enrolled, or begin to play."),
    h("p", { class: "quiet" }, "Setting up a game? See ", h("a", { href: "docs" }, "the API"), "."),
  );

const facts = (view) => [
  count(view.students, "student"),
  view.active_at && ["last worked ", moment(view.active_at)],
  view.mean_score !== null && `expected test score ${view.mean_score.toFixed(1)} of ${view.maximum_score}`,
];

function helpCard({ help, needing_help: needing, earlier, working }) {
  const lead =
    needing > 0 &&
    `${count(needing, "student")}, the latest trouble first. ${number(working)} worked in the last 45 minutes.`;
  const calm = working ? "Nobody, at the moment." : "Nobody has worked in the last 45 minutes.";
  return card(
    "help",
    "Who needs me now?",
    lead,
    needing ? shortList("help", help, FEW_IN_NEED, "student", inNeed) : h("p", { class: "calm" }, calm),
    earlier.length > 0 &&
      h(
        "div",
        { id: "earlier" },
        h("h3", {}, "Less urgent"),
        shortList("earlier", earlier, Math.max(FEW - needing, 0), "student", inNeed),
      ),
  );
}

function inNeed(student) {
  const [first, ...others] = student.concerns;
  // The list is in the order of trouble with answers, so that is the time to show.
  const fromAnswers = student.concerns.filter(({ kind }) => kind === "stuck" || kind === "struggling");
  const at =
    fromAnswers
      .map((concern) => concern.at)
      .sort()
      .at(-1) ?? first.at;
  return h(
    "li",
    { class: "entry", "data-key": student.student_id },
    studentLink(student),
    h("span", { class: "quiet aside" }, moment(at)),
    h("p", { class: `concern ${first.kind}` }, name(first.text)),
    h("span", { class: "aside wide-only" }, strip(student.recent)),
    others.length > 0 && h("p", { class: "quiet also" }, others.map(({ text }) => text).join(" · ")),
  );
}

function reteachCard({ skills, skill_count: total }) {
  const behind = skills.filter((skill) => skill.stuck + skill.struggling).length;
  const lead = behind > 0 && "The skills on which most students are stuck or struggling.";
  return card(
    "reteach",
    "What do I reteach tomorrow?",
    lead,
    !behind &&
      h(
        "p",
        { class: "calm" },
        total ? "Nothing. Nobody is behind on any skill." : "No skill has been practised yet.",
      ),
    shortList("skills", skills, Math.min(behind, FEW), "skill", toReteach),
    behind > 0 && legend(),
  );
}

function toReteach(skill) {
  const behind = skill.stuck + skill.struggling;
  const unnamed = behind - skill.behind.length;
  return h(
    "li",
    { class: "entry", "data-key": skill.name },
    skillLink(skill.name),
    h("span", { class: "aside" }, h("b", {}, number(behind)), ` of ${number(skill.students)} behind`),
    h("div", { class: "across" }, standingsBar(skill, skill.students)),
    h(
      "p",
      { class: "quiet people" },
      separated(skill.behind.map(studentLink), ", "),
      unnamed > 0 && ` and ${number(unnamed)} more`,
    ),
    h(
      "span",
      { class: "quiet aside wide-only" },
      skill.practised_at && ["practised ", moment(skill.practised_at)],
    ),
  );
}

export function standingsBar({ stuck, struggling, mastered }, whole) {
  const practising = whole - stuck - struggling - mastered;
  const parts = { stuck, struggling, practising, mastered };
  return bar(
    parts,
    whole,
    Object.entries(parts)
      .map(([kind, amount]) => `${amount} ${kind}`)
      .join(", "),
  );
}

export const legend = () =>
  h(
    "p",
    { class: "quiet legend", "aria-hidden": "true" },
    ["stuck", "struggling", "practising", "mastered"].map((kind) => h("span", { class: kind }, kind)),
  );

export const questionsCard = (questions) =>
  questions.length > 0 &&
  card(
    "questions",
    "Most-missed questions",
    "By each student's latest answer.",
    shortList("questions", questions, FEW, "question", ({ item, skills, students, missed }) =>
      h(
        "li",
        { class: "entry", "data-key": item },
        h(
          "span",
          {},
          name(item),
          !chosen().skill &&
            h("span", { class: "quiet people" }, " ", separated(skills.map(skillLink), ", ")),
        ),
        h("span", { class: "aside" }, h("b", {}, number(missed)), ` of ${number(students)} wrong`),
      ),
    ),
  );

const reviewsCard = ({ reviews, due_students: students }) =>
  students > 0 &&
  card(
    "reviews",
    "Reviews due",
    `${count(students, "student")} mastered something that may have faded since.`,
    shortList("reviews", reviews, FEW, "skill", (review) =>
      h(
        "li",
        { class: "entry", "data-key": review.skill },
        skillLink(review.skill),
        h("span", { class: "aside" }, count(review.students, "student")),
      ),
    ),
  );

const testCard = ({ items }) =>
  items.length > 0 &&
  card(
    "test",
    "Test questions likely to be missed",
    "The class's expected share of each one's marks.",
    shortList("test", items, FEW, "question", (item) =>
      h(
        "li",
        { class: "entry", "data-key": item.name },
        name(item.name),
        h(
          "span",
          { class: "aside" },
          h("b", {}, percent(item.chance)),
          h("span", { class: "quiet" }, ` · ${number(item.likely_to_miss)} likely to miss it`),
        ),
      ),
    ),
  );

const beside = ({ expected_score: expected, score, error, coverage }) =>
  `Expected ${expected.toFixed(1)}, scored ${score.toFixed(1)}. Off by ${error.toFixed(1)} on average; ` +
  `${percent(coverage)} were within their range, where 80% should be.`;

const surprises = (key, { surprises: items }) =>
  items.length > 0 &&
  shortList(key, items, FEW, "question", ({ item, expected, actual }) =>
    h(
      "li",
      { class: "entry", "data-key": item },
      name(item),
      h("span", { class: "aside" }, `expected ${percent(expected)}, scored `, h("b", {}, percent(actual))),
    ),
  );

function checkCard({ test, overall, groups, notes }, place) {
  const several = Object.keys(groups).length > 1 ? Object.entries(groups) : [];
  return card(
    `check-${place}`,
    ["Forecast and result: ", name(test)],
    [`${count(overall.students, "student")}.`, beside(overall), ...notes].join(" "),
    surprises(`check-${place}`, overall),
    several.map(([group, own], number) =>
      h(
        "div",
        { "data-key": group },
        h("h3", {}, name(group)),
        h("p", { class: "quiet" }, `${count(own.students, "student")}. ${beside(own)}`),
        surprises(`check-${place}-${number}`, own),
      ),
    ),
  );
}
