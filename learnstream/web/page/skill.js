// One skill: the students behind on it, those due for review, and its most-missed questions.

import { strip } from "./charts.js";
import { h, name } from "./dom.js";
import { legend, questionsCard, standingsBar } from "./overview.js";
import { backLink, badge, card, heading, moment, shortList, studentLink } from "./parts.js";
import { count, number } from "./words.js";

const GROUPS = [
  { id: "behind", title: "Behind", standings: ["stuck", "struggling"], few: 30 },
  { id: "due", title: "Due for review", standings: ["due"], few: 5 },
  { id: "practising", title: "Still learning", standings: ["practising", "stopped"], few: 5 },
  { id: "mastered", title: "Mastered", standings: ["mastered"], few: 5 },
];

export function skillScreen({ skill, students, questions }, className) {
  const [behind, ...others] = GROUPS.map(({ id, title, standings, few }) => {
    const own = students.filter((student) => standings.includes(student.standing));
    return (
      own.length > 0 &&
      card(id, `${title}: ${number(own.length)}`, null, shortList(id, own, few, "student", entry))
    );
  });
  return [
    backLink({ skill: "" }, name(className)),
    heading(skill.name, [
      `practised by ${count(skill.students, "student")}`,
      skill.practised_at && ["most recently ", moment(skill.practised_at)],
    ]),
    h("div", { class: "overall" }, standingsBar(skill, skill.students), legend()),
    h(
      "div",
      { class: "columns" },
      behind || card("behind", "Behind", null, h("p", { class: "calm" }, "Nobody is behind on this skill.")),
      h("div", { class: "stack" }, questionsCard(questions), others),
    ),
  ];
}

const entry = (student) =>
  h(
    "li",
    { class: "entry", "data-key": student.student_id },
    studentLink(student),
    h("span", { class: "quiet aside" }, moment(student.practised_at)),
    h("span", {}, badge(student.standing)),
    h("span", { class: "aside" }, strip(student.recent)),
  );
