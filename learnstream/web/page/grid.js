// Students by skills, a page at a time.

import { byId, count, h, name, percent, show } from "./dom.js";
import { standing, stopBadge, stopTone } from "./labels.js";
import { studentLink } from "./overview.js";

const SHADES = 4;

export function drawGrid(view) {
  const [some] = view.rows.flatMap((row) => Object.values(row.skills));
  const hasMastery = some?.p_mastery !== null;
  byId("figure-choice").hidden = !hasMastery;
  const figure = hasMastery ? byId("figure").value : "p_correct";
  const scored = view.maximum_score !== null;
  const head = h("tr", {},
    h("th", { scope: "col" }, "Student"),
    scored && h("th", { scope: "col" }, "Test score", h("small", {}, `expected, of ${view.maximum_score}`)),
    view.skills.map(heading));
  const rows = view.rows.map((row) => studentRow(row, view, figure));
  show(byId("grid"), h("table", { class: "grid" }, h("thead", {}, head), h("tbody", {}, rows)));
  show(byId("legend"), legend(view, figure));
  show(byId("position"), `${count(view.matches, "student")}, page ${view.page} of ${view.pages}`);
  byId("previous").disabled = view.page === 1;
  byId("next").disabled = view.page === view.pages;
}

function heading(skill) {
  const stuck = skill.stuck ? `, ${skill.stuck} stuck` : "";
  return h("th", { scope: "col" }, name(skill.name), h("small", {}, `${skill.mastered} mastered${stuck}`));
}

function studentRow(row, view, figure) {
  const skills = new Map(Object.entries(row.skills));
  const flag = h("b", { class: "flag", role: "img", "aria-label": "needs help", title: "Needs help" }, "!");
  return h("tr", {},
    h("th", { scope: "row" }, studentLink(row), row.concerns.length > 0 && flag),
    view.maximum_score !== null &&
      h("td", { class: "score" },
        h("b", {}, row.expected_score.toFixed(1)),
        h("progress", { value: row.expected_score, max: view.maximum_score, "aria-hidden": "true" })),
    view.skills.map((column) => cell(skills.get(column.name), figure)));
}

function cell(skill, figure) {
  if (!skill) return h("td", { class: "unmet", title: "Not begun" }, "–");
  const shade = Math.min(Math.floor(skill[figure] * SHADES), SHADES - 1);
  return h("td", { class: skill.reason ? stopTone(skill.reason) : `shade-${shade}`, title: standing(skill) },
    h("span", { class: "cell" },
      skill.reason && stopBadge(skill.reason),
      h("span", { class: "share" }, percent(skill[figure]))));
}

function legend(view, figure) {
  const meaning = figure === "p_correct" ? "of a right answer" : "that the skill is mastered";
  const cut = view.skills.length < view.skill_count
    ? ` These are the ${view.skills.length} most practised of ${view.skill_count} skills.`
    : "";
  return `Each figure is the chance ${meaning}. A word means that practice has stopped.${cut}`;
}
