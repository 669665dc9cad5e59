// The small pieces that every screen uses. Each state has a sign and a word as well as a colour.

import { addressWith, showsAll } from "./address.js";
import { h, name } from "./dom.js";
import { count, date, time, when } from "./words.js";

const STANDINGS = {
  stuck: { sign: "!", word: "Stuck", tone: "bad" },
  struggling: { sign: "▼", word: "Struggling", tone: "warn" },
  practising: { sign: "·", word: "Practising", tone: "plain" },
  stopped: { sign: "=", word: "Stopped", tone: "plain" },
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
  );

export const skillLink = (skill) =>
  h("a", { "data-key": skill, href: addressWith({ skill, student: "" }) }, name(skill));

export const backLink = (changes, ...label) =>
  h("a", { class: "back", href: addressWith(changes) }, h("span", { "aria-hidden": "true" }, "← "), label);

export const moment = (at) => at && h("time", { datetime: at, title: `${date(at)}, ${time(at)}` }, when(at));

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

// The first few entries, and a button for the rest. `key` names the list in the address.
export function shortList(key, entries, few, noun, draw) {
  const all = showsAll(key);
  return [
    h("ol", { class: "list", "data-key": key }, (all ? entries : entries.slice(0, few)).map(draw)),
    entries.length > few &&
      h(
        "button",
        { class: "more", "data-key": key, "data-all": key, "aria-expanded": all },
        all ? "Show fewer" : `Show ${count(entries.length - few, few ? `more ${noun}` : noun)}`,
      ),
  ];
}
