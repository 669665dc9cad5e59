// Each state has a sign and a word as well as a colour.

import { count, h, percent } from "./dom.js";

const STOPS = {
  mastered: { sign: "✓", word: "Mastered", tone: "good" },
  wheel_spinning: { sign: "!", word: "Stuck", tone: "bad" },
  plateau: { sign: "=", word: "Levelled off", tone: "warn" },
  limit: { sign: "■", word: "At the limit", tone: "bad" },
};
const CONCERNS = {
  stuck: { sign: "!", tone: "bad" },
  low: { sign: "▼", tone: "warn" },
  falling: { sign: "↘", tone: "warn" },
};

const badge = ({ sign, tone }, text) =>
  h("span", { class: `badge ${tone}` }, h("b", { "aria-hidden": "true" }, sign), h("span", {}, text));

export const stopBadge = (reason) => badge(STOPS[reason], STOPS[reason].word);
export const stopTone = (reason) => STOPS[reason].tone;
export const concernBadge = (concern) => badge(CONCERNS[concern.kind], concern.text);

export function standing({ attempts, p_correct: right, p_mastery: mastered }) {
  const parts = [count(attempts, "answer"), `${percent(right)} likely to get the next right`];
  if (mastered !== null) parts.push(`${percent(mastered)} chance of mastery`);
  return parts.join(" · ");
}
