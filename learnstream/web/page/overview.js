// The class: who needs the teacher now, what to reteach, and every student.

import { chosen } from "./address.js";
import { bar, strip } from "./charts.js";
import { h, name } from "./dom.js";
import { card, entry, fading, heading, moment, quiet, separated, shortList, skillLink, studentLink } from "./parts.js";
import { studentsCard } from "./students.js";
import { itemsCard, testsCard } from "./tests.js";
import { count, last, number } from "./words.js";

const FEW = 5;
const FEW_IN_NEED = 6;
const GRADEBOOK_SKILLS = 1000;

export function classScreen(view, title, downloadFailed, tests) {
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
    view.skill_count > GRADEBOOK_SKILLS &&
      h("p", { class: "quiet" }, `The gradebook has the ${number(GRADEBOOK_SKILLS)} most practised skills.`),
    h("div", { class: "columns" }, helpCard(view), reteachCard(view)),
    h(
      "div",
      { class: "columns lesser" },
      questionsCard(view),
      reviewsCard(view),
      itemsCard(view.items),
      testsCard(tests),
    ),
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
  view.not_started > 0 && `${number(view.not_started)} not started`,
  view.active_at && ["last worked ", moment(view.active_at)],
  view.mean_score !== null && `expected test score ${view.mean_score.toFixed(1)} of ${view.maximum_score}`,
];

function helpCard({ help, needing_help: needing, in_trouble_now: urgent, earlier, earlier_count, working }) {
  const lead =
    urgent > 0 && `${number(urgent)} of the ${number(working)} who worked in the last 45 minutes.`;
  const calm = working ? "Nobody's answers show trouble just now." : "Nobody has worked in the last 45 minutes.";
  const part = (id, title, students, total, above) =>
    students.length > 0 &&
    h(
      "div",
      { id, "data-key": id },
      title && h("h3", {}, `${title}: ${number(total)}`),
      shortList(id, students, Math.max(FEW_IN_NEED - above, 0), "student", inNeed, total),
    );
  return card(
    "help",
    "Who needs me now?",
    lead,
    part("urgent", null, help.slice(0, urgent), urgent, 0) || h("p", { class: "calm" }, calm),
    part("lasting", "Lasting trouble", help.slice(urgent), needing - urgent, urgent),
    part("earlier", "Less urgent", earlier, earlier_count, needing),
  );
}

function inNeed(student) {
  const [first, ...others] = student.concerns;
  const fromAnswers = student.concerns.filter(({ kind }) => kind === "stuck" || kind === "struggling");
  const at = last(fromAnswers.map((concern) => concern.at).sort()) ?? first.at;
  return entry(
    student.student_id,
    studentLink(student),
    h("span", { class: "quiet aside" }, moment(at)),
    h("p", { class: `concern ${first.kind}` }, name(first.text)),
    h("span", { class: "aside wide-only" }, strip(student.recent)),
    others.length > 0 && h("p", { class: "quiet also" }, others.map(({ text }) => text).join(" · ")),
  );
}

function reteachCard({ skills, skill_count: total }) {
  const behind = skills.filter(({ lately }) => lately.stuck + lately.struggling).length;
  const lead = behind > 0 && "Who is stuck or struggling, of those who practised it in the last four weeks of work.";
  return card(
    "reteach",
    "What do I reteach tomorrow?",
    lead,
    !behind &&
      h(
        "p",
        { class: "calm" },
        total ? "Nothing. Nobody has been behind lately." : "No skill has been practised yet.",
      ),
    shortList("skills", skills, Math.min(behind, FEW), "skill", toReteach, total),
    behind > 0 && legend(...(skills.some(({ lately }) => lately.placed) ? ["placed"] : [])),
  );
}

function toReteach(skill) {
  const { lately } = skill;
  const behind = lately.stuck + lately.struggling;
  const unnamed = behind - skill.behind.length;
  return entry(
    skill.name,
    skillLink(skill.name),
    lately.students
      ? h("span", { class: "aside" }, h("b", {}, number(behind)), ` of ${number(lately.students)} behind`)
      : h("span", { class: "quiet aside" }, "not practised lately"),
    h("div", { class: "across" }, standingsBar(lately)),
    h(
      "p",
      { class: "quiet people" },
      separated(skill.behind.map(studentLink), ", "),
      unnamed > 0 && ` and ${number(unnamed)} more`,
    ),
    h(
      "span",
      { class: "quiet aside wide-only" },
      skill.practised_at && ["last answer ", moment(skill.practised_at)],
    ),
  );
}

export function standingsBar({ students: whole, stuck, struggling, placed, mastered }) {
  const practising = whole - stuck - struggling - placed - mastered;
  const parts = { stuck, struggling, practising, placed, mastered };
  return bar(
    parts,
    whole,
    Object.entries(parts)
      .map(([kind, amount]) => `${amount} ${kind}`)
      .join(", "),
  );
}

export const legend = (...more) =>
  h(
    "p",
    { class: "quiet legend", "aria-hidden": "true" },
    ["stuck", "struggling", "practising", ...more, "mastered"].map((kind) => h("span", { class: kind }, kind)),
  );

export const questionsCard = ({ questions, question_count: total }) =>
  total > 0 &&
  card(
    "questions",
    "Most-missed questions",
    ["By each student's latest answer", chosen().skill ? "." : ", on the skills of their last four weeks of work."],
    shortList("questions", questions, FEW, "question", missedQuestion, total),
  );

const missedQuestion = ({ item, skills, students, missed }) =>
  entry(
    item,
    h(
      "span",
      {},
      name(item),
      !chosen().skill && h("span", { class: "quiet people" }, " ", separated(skills.map(skillLink), ", ")),
    ),
    h("span", { class: "aside" }, h("b", {}, number(missed)), ` of ${number(students)} wrong`),
  );

const reviewsCard = ({ reviews, review_count: total, due_students: students, reviews_sampled: sampled }) =>
  students > 0 &&
  card(
    "reviews",
    "Reviews due",
    [
      "Mastered, and now due or lapsed. First comes what most students would get wrong today.",
      sampled < students && ` Chances are from ${number(sampled)} of ${count(students, "student")}.`,
    ],
    shortList("reviews", reviews, FEW, "skill", dueReview, total),
  );

const dueReview = ({ skill, students, chance }) =>
  entry(
    skill,
    h("span", {}, skillLink(skill), quiet(` · ${count(students, "student").replace(" ", "\u00a0")}`)),
    h("span", { class: "aside" }, fading(chance)),
  );
