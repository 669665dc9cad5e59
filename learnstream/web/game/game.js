// An example game. The gateway chooses each question, and the class page shows the player.
// Its address may have ?course=, ?group= and, where tokens are on, #token= with a player's token.

import { Learnstream } from "../client/learnstream.js";
import { byId, h, show } from "../page/dom.js";

const LAST_PAD = 20;
const OFFLINE_MS = 3000;
const STOPS = { mastered: "mastered", wheel_spinning: "ask your teacher", plateau: "enough for now", limit: "enough for today" };

const pairs = [[2, 3], [4, 5], [6, 3], [7, 4], [5, 8], [9, 6], [8, 7], [3, 9], [12, 5], [7, 11], [9, 9], [6, 13]];
const QUESTIONS = [
  ...pairs.map(([a, b]) => ({ item: `${a} + ${b}`, skills: ["adding"], answer: a + b })),
  ...pairs.map(([a, b]) => ({ item: `${a + b} − ${b}`, skills: ["taking away"], answer: a })),
  ...[2, 3, 4, 5, 6, 7, 8, 9, 11, 12, 14, 17].map((n) => ({ item: `half of ${2 * n}`, skills: ["halving"], answer: n })),
];
const candidates = QUESTIONS.map(({ item, skills }) => ({ item, skills }));

async function play(options) {
  const client = new Learnstream({ ...options, onError: report });
  const stops = new Map(QUESTIONS.map(({ skills }) => [skills[0], null]));
  let onChange = () => {};
  client.follow(({ skill, reason }) => {
    if (stops.has(skill)) showSkills(stops.set(skill, reason));
    onChange();
  });
  showPond(stops);

  for (;;) {
    const changed = new Promise((resolve) => (onChange = resolve));
    const next = await nextQuestion(client, stops);
    const question = QUESTIONS.find(({ item }) => item === next.item);
    byId("question").textContent = question ? `Hop to ${question.item}` : "That is all for now!";
    byId("why").textContent = next.why;
    if (question) {
      const correct = (await hop()) === question.answer;
      client.answer({ item: question.item, skills: question.skills, correct }).catch(report);
      byId("feedback").textContent = `${correct ? "Yes!" : "Splash!"} ${question.item} is ${question.answer}.`;
      byId("question").textContent = "…";
    } else {
      await changed; // The teacher can resume a skill from the class page.
    }
  }
}

// Play goes on while the gateway is out of reach, and the client sends the answers later.
async function nextQuestion(client, stops) {
  try {
    const next = await client.next({ candidates }, { signal: AbortSignal.timeout(OFFLINE_MS) });
    byId("trouble").hidden = true;
    return next;
  } catch (error) {
    if (error.name !== "TimeoutError") throw error;
    const open = QUESTIONS.filter(({ skills }) => !stops.get(skills[0]));
    const why = `Offline. Answers waiting to be sent: ${client.waiting}.`;
    return { ...open[Math.floor(Math.random() * open.length)], why };
  }
}

// The number of the pad that the player picks.
function hop() {
  return new Promise((resolve) => {
    // The next question comes at once, so a double click or a held key would answer it unseen.
    byId("pond").onkeydown = ({ key, repeat }) => !(repeat && key === "Enter");
    byId("pond").onclick = ({ target, detail: clicks }) => {
      if (target.localName !== "button" || clicks > 1) return;
      document.querySelector(".frog").classList.remove("frog");
      target.classList.add("frog");
      resolve(Number(target.textContent));
    };
  });
}

function showPond(stops) {
  byId("start").hidden = true;
  byId("play").hidden = false;
  show(byId("pond"), Array.from({ length: LAST_PAD + 1 }, (_, pad) => h("button", { class: pad ? null : "frog" }, `${pad}`)));
  byId("pond").firstChild.focus();
  showSkills(stops);
}

function showSkills(stops) {
  show(byId("skills"), [...stops].map(([skill, reason]) =>
    h("li", { class: reason && (reason === "mastered" ? "good" : "warn") }, reason ? `${skill}: ${STOPS[reason]}` : skill)));
}

function report(error) {
  const needsToken = "This gateway needs a player's token. Add #token= and one from `learnstream token player` to this address.";
  byId("trouble").textContent = error.status === 401 ? needsToken : error.message;
  byId("trouble").hidden = false;
}

function claimsOf(token) {
  const payload = atob(token.split(".")[1].replaceAll("-", "+").replaceAll("_", "/"));
  return JSON.parse(new TextDecoder().decode(Uint8Array.from(payload, (byte) => byte.charCodeAt(0))));
}

async function start() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token) {
    history.replaceState(null, "", location.pathname + location.search);
    const { sub, course } = claimsOf(token);
    return play({ token, course, student: sub });
  }
  const query = new URLSearchParams(location.search);
  const place = { course: query.get("course") ?? "default", group: query.get("group") ?? "visitors" };
  byId("class-page").hash = new URLSearchParams(place);
  await new Promise((resolve) => (byId("start").onsubmit = (event) => resolve(event.preventDefault())));
  return play({ ...place, student: byId("nickname").value.trim() });
}

addEventListener("hashchange", () => location.reload());
start().catch(report);
