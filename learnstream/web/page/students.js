// The table of students, with its search, order and pages.

import { addressWith, chosen } from "./address.js";
import { strip } from "./charts.js";
import { h } from "./dom.js";
import { badge, card, moment, quiet, separated, skillLink, studentLink } from "./parts.js";
import { count, number } from "./words.js";

export const SKILL_COLUMNS = 4;

const ORDERS = {
  name: "By name",
  need: "Most in need first",
  idle: "Longest away first",
  score: "Lowest expected score first",
};

export function studentsCard(view) {
  const skills = view.skills.slice(0, SKILL_COLUMNS).map((skill) => skill.name);
  const scored = view.maximum_score !== null;
  const orders = Object.entries(ORDERS).filter(([order]) => scored || order !== "score");
  return card(
    "students",
    "How is each child doing?",
    null,
    h(
      "div",
      { class: "toolbar" },
      h("input", {
        id: "search",
        type: "search",
        maxlength: 200,
        placeholder: "Find a student",
        "aria-label": "Find a student",
        autocomplete: "off",
      }),
      h(
        "select",
        { id: "order", "aria-label": "Order" },
        orders.map(([value, label]) => h("option", { value }, label)),
      ),
    ),
    view.rows.length > 0 &&
      h(
        "table",
        {},
        h(
          "thead",
          {},
          h(
            "tr",
            {},
            h("th", { scope: "col" }, "Student"),
            h("th", { scope: "col" }, "Last worked"),
            h("th", { scope: "col" }, "Latest answers"),
            h("th", { scope: "col" }, "Skills"),
            scored && h("th", { scope: "col" }, `Expected score, of ${view.maximum_score}`),
            skills.map((skill) =>
              h("th", { scope: "col", class: "skill", "data-key": skill }, skillLink(skill)),
            ),
          ),
        ),
        h(
          "tbody",
          {},
          view.rows.map((student) => row(student, scored, skills)),
        ),
      ),
    view.rows.length > 0 &&
      skills.length > 0 &&
      h(
        "p",
        { class: "quiet skill footnote" },
        "The skills shown are the first to reteach. “7 of last 10” counts right answers.",
      ),
    pager(view),
  );
}

const row = (student, scored, skills) =>
  h(
    "tr",
    { "data-key": student.student_id },
    h("th", { scope: "row" }, studentLink(student)),
    h("td", { class: "quiet worked" }, student.started ? moment(student.active_at) : "Not started"),
    h("td", { class: "latest" }, strip(student.recent)),
    h(
      "td",
      { class: "tally" },
      student.started &&
        separated(
          [
            h("span", {}, `${number(student.mastered)} of ${number(student.begun)} mastered`),
            student.due > 0 && quiet(`${number(student.due)} due`),
            student.placed > 0 && quiet(`${number(student.placed)} placed`),
            student.stuck > 0 && h("span", { class: "concern stuck" }, `${number(student.stuck)} stuck`),
          ],
          " · ",
        ),
    ),
    scored && h("td", { class: "score" }, student.started && score(student)),
    skills.map((skill) => h("td", { class: "skill" }, cell(student, skill))),
  );

const score = ({ expected_score: expected, concerns }) =>
  concerns.some(({ kind }) => kind === "low")
    ? h("span", { class: "concern low" }, `${expected.toFixed(1)}, low`)
    : expected.toFixed(1);

function cell({ cells }, skill) {
  const { standing, right, asked } = cells[skill] ?? {};
  if (!standing) return quiet("–");
  return standing === "practising"
    ? quiet(asked ? `${right} of last ${asked}` : "resumed")
    : badge(standing);
}

function pager({ matches, page, pages }) {
  const step = (label, to) =>
    h(
      "a",
      {
        class: "button",
        "data-key": label,
        href: addressWith({ page: Math.min(Math.max(to, 1), pages) }),
        "aria-disabled": to < 1 || to > pages,
      },
      label,
    );
  const found = matches ? count(matches, "student") : `Nobody matches “${chosen().search.trim()}”.`;
  return h(
    "div",
    { class: "toolbar pager" },
    h(
      "span",
      { id: "position", class: "quiet", role: "status" },
      found,
      pages > 1 && `, page ${page} of ${pages}`,
    ),
    pages > 1 && [step("Previous", page - 1), step("Next", page + 1)],
  );
}
