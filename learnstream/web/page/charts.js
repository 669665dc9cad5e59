// The two charts of a student's trajectory.

import { h, percent } from "./dom.js";

export function scoreChart(student) {
  const [width, height, left, right, top, bottom] = [600, 190, 34, 44, 10, 28];
  const x = (seq) => left + ((seq - 1) / Math.max(student.seq - 1, 1)) * (width - left - right);
  const y = (score) => top + (1 - score / student.maximum_score) * (height - top - bottom);
  const now = student.posttest.expected_score;
  const scores = [...student.scores, [student.seq, now]];
  const rule = (score) =>
    h("g", {},
      h("line", { class: "rule", x1: left, x2: width - right, y1: y(score), y2: y(score) }),
      h("text", { x: left - 8, y: y(score) + 4, "text-anchor": "end" }, `${score}`));
  const [low, high] = student.posttest.interval ?? [now, now];
  const end = x(student.seq);
  const label = `Expected score, from ${scores[0][1].toFixed(1)} to ${now.toFixed(1)}`;
  return h("svg", { class: "chart", viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": label },
    [0, student.maximum_score / 2, student.maximum_score].map(rule),
    h("line", { class: "range", x1: end, x2: end, y1: y(low), y2: y(high) }),
    h("polyline", { class: "path", points: scores.map(([seq, score]) => [x(seq), y(score)]).join(" ") }),
    h("circle", { class: "right", cx: end, cy: y(now), r: 4 }),
    h("text", { class: "now", x: end + 10, y: y(now) + 4 }, now.toFixed(1)),
    h("text", { x: left, y: height - 6 }, "First event"),
    h("text", { x: end, y: height - 6, "text-anchor": "end" }, `Event ${student.seq}`));
}

// The chance of a right answer after each answer: a dot for right, a cross for wrong.
export function answersChart(answers) {
  const [width, height, margin] = [600, 60, 11];
  const gap = Math.min(24, (width - 2 * margin) / answers.length);
  const points = answers.map((answer, place) => [
    margin + place * gap,
    margin + (1 - answer.p_correct) * (height - 2 * margin),
  ]);
  const mark = ({ correct }, place) => {
    const [x, y] = points[place];
    if (correct === null) return h("line", { class: "resumed", x1: x, x2: x, y1: 0, y2: height });
    if (correct) return h("circle", { class: "right", cx: x, cy: y, r: 4 });
    return h("path", { class: "wrong", d: `M${x - 3.5} ${y - 3.5}l7 7m0-7l-7 7` });
  };
  const rights = answers.filter((answer) => answer.correct).length;
  const wrongs = answers.filter((answer) => answer.correct === false).length;
  const label = `${rights} right and ${wrongs} wrong, ending at ${percent(answers.at(-1).p_correct)}`;
  return h("svg", { class: "chart answers", viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": label },
    h("polyline", { class: "thread", points: points.join(" ") }),
    answers.map(mark));
}
