// One student's trajectory.

import { answersChart, scoreChart } from "./charts.js";
import { byId, count, h, name, show } from "./dom.js";
import { concernBadge, standing, stopBadge } from "./labels.js";

const ITEMS_NAMED = 6;

export function drawStudent(student) {
  show(byId("trajectory"),
    h("h2", { id: "student-name" }, name(student.student_id)),
    h("p", { class: "quiet" }, student.group !== null && [name(student.group), " · "], count(student.seq, "event")),
    h("p", { class: "badges" }, student.concerns.map(concernBadge)),
    student.posttest !== null && posttest(student),
    h("h3", {}, "Skills"),
    h("p", { class: "quiet" },
      student.skills.length
        ? "A dot is a right answer and a cross a wrong one. Higher is likelier to be right next."
        : "No answers yet."),
    student.skills.map(story));
}

function posttest(student) {
  const { expected_score: score, interval, items = {} } = student.posttest;
  const missed = Object.entries(items).filter(([, chance]) => chance < 0.5).sort((a, b) => a[1] - b[1]);
  const named = missed.slice(0, ITEMS_NAMED).map(([item], place) => [place ? ", " : "", name(item)]);
  const more = missed.length - named.length;
  return [
    h("h3", {}, "Expected test score"),
    h("p", {},
      h("b", {}, `${score.toFixed(1)} of ${student.maximum_score}`),
      interval ? `, probably between ${interval[0].toFixed(1)} and ${interval[1].toFixed(1)}. ` : ". ",
      missed.length > 0 && ["Likely to miss ", named, more ? ` and ${more} more.` : "."]),
    scoreChart(student),
  ];
}

function story({ name: skill, status, answers, stops }) {
  return h("section", { class: "story" },
    h("div", { class: "toolbar" },
      h("h4", {}, name(skill)),
      status.stop ? stopBadge(status.reason) : h("span", { class: "quiet" }, "Practising"),
      status.stop && h("button", { "data-resume": skill }, "Resume practice")),
    h("p", { class: "quiet" }, standing(status)),
    answers.length > 0 && answersChart(answers),
    stops.map((sentence) => h("p", { class: "stop" }, sentence)));
}
