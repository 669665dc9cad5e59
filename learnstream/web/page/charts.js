// Bars, rows of answers, and lines over time. Positions are percentages, so text keeps its size.

import { h } from "./dom.js";
import { date, last, time } from "./words.js";

const MOST_MARKS = 60;
const MARK_GAP = 12;
const LABEL_GAP = 0.24;

const share = (value) => `${(value * 100).toFixed(2)}%`;
const picture = (attributes, label, ...shapes) =>
  h("svg", { ...attributes, role: "img", "aria-label": label }, shapes);

// A dot for a right answer, a cross for a wrong one.
const mark = (correct, x, y) =>
  h(
    "svg",
    { x, y },
    correct
      ? h("circle", { class: "right", r: 3.5 })
      : h("path", { class: "wrong", d: "M-3-3l6 6m0-6l-6 6" }),
  );

export function strip(answers) {
  const label = `${answers.filter(Boolean).length} of the last ${answers.length} right`;
  return (
    answers.length > 0 &&
    picture(
      { class: "strip", width: answers.length * MARK_GAP, height: 12 },
      label,
      answers.map((correct, place) => mark(correct, (place + 0.5) * MARK_GAP, 6)),
    )
  );
}

// `parts` gives each class name its amount, out of `whole`.
export function bar(parts, whole, label) {
  let start = 0;
  const segment = ([kind, amount]) => {
    const x = share(start / whole);
    start += amount;
    return h("rect", { class: kind, x, width: share(amount / whole), height: "100%" });
  };
  return picture(
    { class: "meter" },
    label,
    Object.entries(parts)
      .filter(([, amount]) => amount)
      .map(segment),
  );
}

// A line through points of {at, value, correct}, evenly spaced, with their dates underneath.
// `top` is the highest value, and `format` writes a value for the scale.
export function timeline(points, top, format, label) {
  const x = (place) => (points.length > 1 ? place / (points.length - 1) : 0.5);
  const y = (value) => 1 - value / top;
  const rule = (value) =>
    h(
      "g",
      {},
      h("line", { class: "rule", x1: 0, x2: "100%", y1: share(y(value)), y2: share(y(value)) }),
      h("text", { x: -8, y: share(y(value)), dy: 4, "text-anchor": "end" }, format(value)),
    );
  const tick = ([place, text]) =>
    h(
      "g",
      {},
      h("line", { class: "rule", x1: share(x(place)), x2: share(x(place)), y1: 0, y2: "100%" }),
      h(
        "text",
        { x: share(x(place)), y: "100%", dy: 18, "text-anchor": x(place) > 0.95 ? "end" : "middle" },
        text,
      ),
    );
  const marked = ({ value, correct }, place) =>
    typeof correct === "boolean" && mark(correct, share(x(place)), share(y(value)));
  return h(
    "div",
    { class: "chart" },
    picture(
      {},
      label,
      [0, top / 2, top].map(rule),
      ticks(points).map(tick),
      h(
        "svg",
        { viewBox: "0 0 1 1", preserveAspectRatio: "none" },
        h("polyline", { points: points.map(({ value }, place) => [x(place), y(value)]).join(" ") }),
      ),
      points.length <= MOST_MARKS && points.map(marked),
    ),
  );
}

// [place, text] where a new day begins, or a new minute if it is all one day, as far as they fit.
function ticks(points) {
  const oneDay = date(points[0].at) === date(last(points).at);
  const write = oneDay ? time : date;
  const found = [[0, date(points[0].at)]];
  let previous = write(points[0].at);
  points.forEach(({ at }, place) => {
    if (place - last(found)[0] < LABEL_GAP * (points.length - 1)) return;
    const text = write(at);
    if (text !== previous) found.push([place, (previous = text)]);
  });
  return found;
}
