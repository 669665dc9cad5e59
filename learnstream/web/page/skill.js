// One skill: the students behind on it, those due for review, and its most-missed questions.

import { strip } from "./charts.js";
import { h, name } from "./dom.js";
import { legend, questionsCard, standingsBar } from "./overview.js";
import { backLink, badge, card, entry, fading, heading, moment, shortList, studentLink } from "./parts.js";
import { count, number } from "./words.js";

const BEHIND = ["stuck", "struggling"];
const GROUPS = [
  { id: "behind", title: "Behind", standings: BEHIND, lately: true, few: 30 },
  { id: "left", title: "Behind when they left it", standings: BEHIND, lately: false, few: 5 },
  { id: "lapsed", title: "Mastered, then lapsed", standings: ["lapsed"], few: 5 },
  { id: "due", title: "Mastered, due for review", standings: ["due"], few: 5 },
  { id: "practising", title: "Still learning", standings: ["practising", "stopped"], few: 5 },
  { id: "placed", title: "Placed, so taken as known", standings: ["placed"], few: 5 },
  { id: "mastered", title: "Mastered, not yet due", standings: ["mastered"], few: 5 },
];

export function skillScreen(view, className) {
  const { skill } = view;
  const students = [...view.students].sort((a, b) => (a.chance?.today ?? 1) - (b.chance?.today ?? 1));
  const [behind, left, ...others] = GROUPS.map(({ id, title, standings, lately, few }) => {
    const own = students.filter((one) => standings.includes(one.standing) && one.lately === (lately ?? one.lately));
    return (
      own.length > 0 &&
      card(id, `${title}: ${number(own.length)}`, null, shortList(id, own, few, "student", practiser))
    );
  });
  return [
    backLink({ skill: "" }, name(className)),
    heading(skill.name, [
      `practised by ${count(skill.students - skill.placed, "student")}`,
      skill.practised_at && ["most recently ", moment(skill.practised_at)],
    ]),
    h("div", { class: "overall" }, standingsBar(skill), legend(...(skill.placed ? ["placed"] : []))),
    h(
      "div",
      { class: "columns" },
      h(
        "div",
        { class: "stack" },
        behind || card("behind", "Behind", null, h("p", { class: "calm" }, "Nobody has been behind lately.")),
        left,
      ),
      h("div", { class: "stack" }, questionsCard(view), others),
    ),
  ];
}

const practiser = (student) =>
  entry(
    student.student_id,
    studentLink(student),
    h("span", { class: "quiet aside" }, moment(student.practised_at)),
    h("span", {}, fading(student.chance) ?? badge(student.standing)),
    h("span", { class: "aside" }, strip(student.recent)),
  );
