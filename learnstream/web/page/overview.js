// The top of the page: the figures, who needs help, and the hardest test items.

import { byId, count, h, name, percent, show } from "./dom.js";
import { concernBadge } from "./labels.js";

const ITEMS_SHOWN = 8;

export const studentLink = (row) =>
  h("button", { class: "link", "data-student": row.student_id }, name(row.student_id));

export function drawOverview(view) {
  show(byId("figures"), figures(view));
  show(byId("help"), help(view));
  byId("items-card").hidden = view.items.length === 0;
  show(byId("items"), items(view));
}

function figures(view) {
  const total = (field) => view.skills.reduce((sum, skill) => sum + skill[field], 0);
  const figure = (label, value, rest, tone = "") =>
    h("div", { class: `card ${tone}` }, h("dt", {}, label), h("dd", {}, value, h("small", {}, rest)));
  return [
    figure("Students", view.students.toLocaleString("en"), ""),
    figure("Need help now", `${view.needing_help}`, "", view.needing_help ? "alarm" : ""),
    figure("Skills mastered", percent(total("mastered") / (total("students") || 1)), "of those begun"),
    view.mean_score !== null &&
      figure("Expected test score", view.mean_score.toFixed(1), `of ${view.maximum_score}, on average`),
  ];
}

function help(view) {
  if (view.help.length === 0) return h("p", { class: "quiet" }, "Nobody, at the moment.");
  const more = view.needing_help - view.help.length;
  const entry = (row) =>
    h("li", {}, studentLink(row), h("span", { class: "badges" }, row.concerns.map(concernBadge)));
  return [
    h("ul", { class: "help" }, view.help.map(entry)),
    more > 0 && h("button", { class: "link more", "data-order": "need" }, `and ${more} more`),
  ];
}

function items(view) {
  const entry = (item) =>
    h("tr", {},
      h("th", { scope: "row" }, name(item.name)),
      h("td", { class: "wide" }, h("progress", { value: item.chance, "aria-hidden": "true" })),
      h("td", {}, h("b", {}, percent(item.chance)), " right"),
      h("td", { class: "quiet" }, `${count(item.likely_to_miss, "student")} at risk`));
  const shown = view.items.slice(0, ITEMS_SHOWN);
  return [
    h("table", { class: "items" }, h("tbody", {}, shown.map(entry))),
    h("p", { class: "quiet" },
      `The hardest ${shown.length} of ${view.items.length}. At risk: more likely to miss it than not.`),
  ];
}
