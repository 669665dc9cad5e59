// The course's tests: their forecasts and results, for the class, for one child and one by one.

import { addressWith } from "./address.js";
import { h, name } from "./dom.js";
import { get, isFinal } from "./gateway.js";
import { backLink, card, entry, heading, quiet, shortList, studentLink } from "./parts.js";
import { count, date, now, number, percent } from "./words.js";

const FEW = 5;
const FEW_STUDENTS = 35;
const REFRESH_MS = 10000;
const REST_FOR_EACH_MS = 20;
const NO_PRACTICE = "Forecasts allow for forgetting, and assume no more practice.";

// By query: {found, refusal, askAt}. They are kept, so that a screen comes back as it was left.
const known = new Map();
export const forgetTests = () => known.clear();

// Tests take a while to work out, so no screen waits for them: the answer fills in later.
export function askForTests(query, redraw) {
  const [key, started] = [JSON.stringify(query), performance.now()];
  if (!known.has(key)) known.set(key, { found: [], askAt: 0 });
  const tests = known.get(key);
  if (started < tests.askAt) return tests;
  tests.askAt = Infinity;
  get("v1/class/forecasts", query)
    .then((found) => Object.assign(tests, { found, refusal: null }))
    .catch((error) => isFinal(error) && Object.assign(tests, { found: [], refusal: error }))
    .finally(() => {
      const took = performance.now() - started;
      tests.askAt = performance.now() + Math.min(Math.max(REFRESH_MS, REST_FOR_EACH_MS * took), 6 * REFRESH_MS);
      redraw();
    });
  return tests;
}

const isAhead = ({ at }) => Boolean(at) && new Date(at) > now();
const marks = (score, outOf) => [h("b", {}, score), ` of ${number(outOf)}`];
const expects = (test) => (isAhead(test) ? "expected " : "if sat today, ");

// The soonest test first, then those with no date, then the latest past one. `told` is by test.
function listCard(tests, told) {
  const rank = (test) => (isAhead(test) ? 0 : test.at ? 2 : 1);
  const distance = ({ at }) => (at ? Math.abs(new Date(at) - now()) : 0);
  const draw = (test) =>
    entry(
      test.test,
      h("a", { href: addressWith({ test: test.test, student: "", skill: "" }) }, name(test.test)),
      h("span", { class: "quiet aside" }, test.at && date(test.at)),
      told(test).map((line) => line && h("p", { class: "also" }, line)),
    );
  const sorted = [...tests].sort((a, b) => rank(a) - rank(b) || distance(a) - distance(b));
  return tests.length > 0 && card("tests", "Tests", NO_PRACTICE, shortList("tests", sorted, FEW, "test", draw));
}

export const testsCard = (tests) =>
  listCard(tests, (test) => [test.check && scored(test.check.overall), awaited(test)]);

export const ownTestsCard = (tests) =>
  listCard(
    tests.filter(({ rows }) => rows.length),
    ({ rows: [{ forecast }], ...test }) => [
      outcome(test, forecast),
      !forecast.result && quiet(atRisk(forecast)),
    ],
  );

const scored = ({ students, score, expected_score: expected }) => [
  `${count(students, "student")} averaged `,
  h("b", {}, score.toFixed(1)),
  `; ${expected.toFixed(1)} was expected`,
];

const awaited = (test) =>
  test.expected_score !== null && [
    `${count(test.waiting, "student")}${test.check ? " with no result" : ""}: ${expects(test)}`,
    marks(test.expected_score.toFixed(1), test.out_of),
    test.sampled < test.waiting && `, from a sample of ${number(test.sampled)}`,
  ];

function outcome(test, { result, expected_score: expected, out_of: outOf, interval }) {
  const range = `likely ${interval.map((end) => end.toFixed(0)).join(" to ")}`;
  return result
    ? [
        "scored ",
        marks(number(result.score), result.out_of),
        quiet(` · expected ${expected.toFixed(1)} of ${number(outOf)}`),
      ]
    : [expects(test), marks(expected.toFixed(1), outOf), quiet(` · ${range}`)];
}

// The explanation, less its first sentence, which only repeats the score.
const atRisk = ({ explanation }) => explanation.slice(explanation.indexOf(". ") + 2);

export function testScreen(title, [test], className) {
  const draw = (row) => entry(row.student_id, studentLink(row), h("p", {}, outcome(test, row.forecast)));
  const students = (id, title, lead, rows) =>
    rows.length > 0 && card(id, title, lead, shortList(id, rows, FEW_STUDENTS, "student", draw));
  const [sat, waiting] = [true, false].map((has) => test?.rows.filter((row) => !row.forecast.result !== has));
  return [
    backLink({ test: "" }, name(className)),
    heading(title, test ? [test.at && date(test.at), count(test.out_of, "mark")] : ["Working it out…"]),
    test &&
      h(
        "div",
        { class: "columns" },
        h(
          "div",
          { class: "stack" },
          students("results", "Results, the lowest first", test.check && scored(test.check.overall), sat),
          students("waiting", "Forecasts, the lowest first", [awaited(test), ". ", NO_PRACTICE], waiting),
          !test.rows.length && h("p", { class: "calm" }, "Nobody has started yet."),
        ),
        h("div", { class: "stack" }, test.check && checkCard(test.check), itemsCard(test.items, test.check)),
      ),
  ];
}

export const itemsCard = (items, someHaveSat) =>
  items.length > 0 &&
  card(
    "test",
    "Test questions likely to be missed",
    ["The expected share of each one's marks", someHaveSat ? ", for those with no result." : "."],
    shortList("test", items, FEW, "question", (item) =>
      entry(
        item.name,
        name(item.name),
        h(
          "span",
          { class: "aside" },
          h("b", {}, percent(item.chance)),
          quiet(` · ${number(item.likely_to_miss)} likely to miss it`),
        ),
      ),
    ),
  );

const beside = ({ students, expected_score: expected, score, error, coverage }) =>
  `${count(students, "student")}. Expected ${expected.toFixed(1)}, scored ${score.toFixed(1)}. ` +
  `Off by ${error.toFixed(1)} on average; ${percent(coverage)} were within their range, where 80% should be.`;

const surprises = (key, { surprises: items }) =>
  items.length > 0 && [
    h("p", { class: "quiet" }, "The largest surprises, up to ten:"),
    shortList(key, items, FEW, "question", ({ item, expected, actual }) =>
      entry(
        item,
        name(item),
        h("span", { class: "aside" }, `expected ${percent(expected)}, scored `, h("b", {}, percent(actual))),
      ),
    ),
  ];

function checkCard({ overall, groups, notes }) {
  const several = Object.keys(groups).length > 1 ? Object.entries(groups) : [];
  return card(
    "check",
    "How good was the forecast?",
    [beside(overall), ...notes].join(" "),
    surprises("check", overall),
    several.map(([group, own], place) =>
      h(
        "div",
        { "data-key": group },
        h("h3", {}, name(group)),
        h("p", { class: "quiet" }, beside(own)),
        surprises(`check-${place}`, own),
      ),
    ),
  );
}
