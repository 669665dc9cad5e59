// The small pieces that every screen uses. Each state has a sign and a word as well as a colour.

import { addressWith, showsAll } from "./address.js";
import { h, name } from "./dom.js";
import { count, date, number, percent, time, when } from "./words.js";

const STANDINGS = {
  stuck: { sign: "!", word: "Stuck", tone: "bad" },
  struggling: { sign: "▼", word: "Struggling", tone: "warn" },
  practising: { sign: "·", word: "Practising", tone: "plain" },
  stopped: { sign: "=", word: "Stopped", tone: "plain" },
  lapsed: { sign: "↓", word: "Lapsed", tone: "warn" },
  placed: { sign: "≈", word: "Placed", tone: "plain" },
  due: { sign: "↻", word: "Review due", tone: "info" },
  mastered: { sign: "✓", word: "Mastered", tone: "good" },
};

export function badge(standing) {
  const { sign, word, tone } = STANDINGS[standing];
  return h("span", { class: `badge ${tone}` }, h("b", { "aria-hidden": "true" }, sign), word);
}

export const nameOf = (student) => student.name ?? student.student_id;

export const studentLink = (student) =>
  h(
    "a",
    { "data-key": student.student_id, href: addressWith({ student: student.student_id }) },
    name(nameOf(student)),
    student.namesake && quiet(" (", name(student.student_id), ")"),
  );

export const skillLink = (skill) =>
  h("a", { "data-key": skill, href: addressWith({ skill, student: "", test: "" }) }, name(skill));

export const backLink = (changes, ...label) =>
  h("a", { class: "back", href: addressWith(changes) }, h("span", { "aria-hidden": "true" }, "← "), label);

export const moment = (at) => at && h("time", { datetime: at, title: `${date(at)}, ${time(at)}` }, when(at));

export const fading = (chance) =>
  chance && [
    h("b", {}, percent(chance.today)),
    " today",
    chance.was !== null && quiet(`, was ${percent(chance.was)}`),
  ];

export const separated = (parts, separator) =>
  parts.filter(Boolean).map((part, place) => [place ? separator : null, part]);

export const heading = (title, facts, ...controls) =>
  h(
    "div",
    { class: "heading" },
    h("div", {}, h("h1", { tabindex: -1 }, name(title)), h("p", { class: "facts" }, separated(facts, " · "))),
    h("div", { class: "toolbar" }, controls),
  );

export const card = (id, title, lead, ...content) =>
  h(
    "section",
    { id, class: "card", "data-key": id, "aria-labelledby": `${id}-title` },
    h("h2", { id: `${id}-title`, tabindex: -1 }, title),
    lead && h("p", { class: "quiet lead" }, lead),
    content,
  );

export const entry = (key, ...content) => h("li", { class: "entry", "data-key": key }, content);

export const quiet = (...content) => h("span", { class: "quiet" }, content);

// The first few entries, and a button for the rest. `key` names the list in the address.
// `total` is how many there are, where the gateway sends only the first.
export function shortList(key, entries, few, noun, draw, total = entries.length) {
  const all = showsAll(key);
  return [
    h("ol", { class: "list", "data-key": key }, (all ? entries : entries.slice(0, few)).map(draw)),
    all &&
      total > entries.length &&
      h("p", { class: "quiet cut" }, `These are the first ${number(entries.length)} of ${number(total)}.`),
    entries.length > few &&
      h(
        "button",
        { class: "more", "data-key": key, "data-all": key, "aria-expanded": all },
        all ? "Show fewer" : `Show ${count(entries.length - few, few ? `more ${noun}` : noun)}`,
      ),
  ];
}
