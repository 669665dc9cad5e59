// An example game. The gateway chooses each question, and the class page shows the player.
// Children read the page, so what a developer needs to know goes to the console.

import { Learnstream } from "../client/learnstream.js";
import { currentPlayer, guest, guestsCourse, nameOf, setPlayer } from "./player.js";

const LAST_PAD = 20;
const PATIENCE_MS = { online: 3000, offline: 300 };
const ASK_AGAIN_MS = 60_000;
const STOPS = { mastered: "you did it!", wheel_spinning: "ask your teacher", plateau: "enough for now", limit: "enough for today" };

const pairs = [[2, 3], [4, 5], [6, 3], [7, 4], [5, 8], [9, 6], [8, 7], [3, 9], [12, 5], [7, 11], [9, 9], [6, 13]];
const QUESTIONS = [
  ...pairs.map(([a, b]) => ({ item: `${a} + ${b}`, skills: ["adding"], answer: a + b })),
  ...pairs.map(([a, b]) => ({ item: `${a + b} − ${b}`, skills: ["taking away"], answer: a })),
  ...[2, 3, 4, 5, 6, 7, 8, 9, 11, 12, 14, 17].map((n) => ({ item: `half of ${2 * n}`, skills: ["halving"], answer: n })),
];
const candidates = QUESTIONS.map(({ item, skills }) => ({ item, skills }));

const byId = (id) => document.getElementById(id);
const element = (tag, textContent, className) => Object.assign(document.createElement(tag), { textContent, className });

// One player's time at the tablet, or with no player the time between two. Its client then still sends what waits.
let visit;

async function begin(player) {
  if (visit) end(visit);
  // A 403 here is about another child's answers, which the notice counts.
  const client = new Learnstream({ ...player, onError: (error) => error.status === 403 || report(own, error) });
  const own = (visit = { player, client, trouble: null, stops: new Map(QUESTIONS.map(({ skills }) => [skills[0], null])) });
  byId("who").hidden = !player;
  showScreen(player && "play");
  showNotice();
  if (player) return play(own);

  const course = await guestsCourse();
  if (visit !== own) return;
  showScreen(course === null ? "link" : "start");
  byId("start").reset();
  byId("nickname").focus();
  byId("start").onsubmit = (event) => {
    event.preventDefault();
    begin(setPlayer(guest(byId("nickname").value.trim(), course)));
  };
}

// The client stays until its player's answers are sent: only it has their token, and what a full storage refused.
async function end({ player, client, unfollow }) {
  unfollow?.();
  if (player) await client.flush().catch(console.warn);
  client.close();
}

async function play(own) {
  const { client, stops } = own;
  let onChange = () => {};
  const onDecision = ({ skill, reason }) => {
    if (stops.has(skill)) showSkills(stops.set(skill, reason));
    onChange();
  };
  own.unfollow = client.follow(onDecision, { onErasure: () => stops.forEach((_, skill) => onDecision({ skill, reason: null })) });
  showPond(own);

  for (;;) {
    const changed = new Promise((resolve) => (onChange = resolve));
    const question = await nextQuestion(own);
    if (visit !== own) return;
    byId("question").textContent = question ? `Hop to ${question.item}` : "That is all for now!";
    if (question) {
      const { item, skills, answer } = question;
      const correct = (await hop()) === answer;
      // This is not awaited, so it goes in one request with the `next` that follows.
      client.answer({ item, skills, correct }).then(() => report(own, null), (error) => report(own, error));
      byId("feedback").textContent = `${correct ? "Yes!" : "Splash!"} ${item} is ${answer}.`;
      byId("question").textContent = "…";
    } else {
      // The teacher can resume a skill, and time brings retries and reviews.
      await Promise.race([changed, new Promise((resolve) => setTimeout(resolve, ASK_AGAIN_MS))]);
      if (visit !== own) return;
    }
  }
}

// Play goes on without the gateway, and the client sends the answers later.
async function nextQuestion(own) {
  const waiting = (own.waiting = new AbortController());
  const timer = setTimeout(() => waiting.abort(), own.trouble ? PATIENCE_MS.offline : PATIENCE_MS.online);
  try {
    const next = await own.client.next({ candidates }, { signal: waiting.signal });
    report(own, null);
    return QUESTIONS.find(({ item }) => item === next.item);
  } catch (error) {
    report(own, error.name === "AbortError" ? own.trouble ?? error : error);
    const open = QUESTIONS.filter(({ skills }) => !own.stops.get(skills[0]));
    return open[Math.floor(Math.random() * open.length)];
  } finally {
    clearTimeout(timer);
  }
}

// The number of the pad that the player picks.
function hop() {
  return new Promise((resolve) => {
    // The next question comes at once, so a double click or a held key would answer it unseen.
    byId("pond").onkeydown = ({ key, repeat }) => !(repeat && key === "Enter");
    byId("pond").onclick = ({ target, detail: clicks }) => {
      if (target.localName !== "button" || clicks > 1) return;
      byId("pond").onclick = null;
      document.querySelector(".frog").classList.remove("frog");
      target.classList.add("frog");
      resolve(Number(target.textContent));
    };
  });
}

function showScreen(shown) {
  for (const id of ["start", "link", "play"]) byId(id).hidden = id !== shown;
}

function showPond({ player: { student, course, group = "" }, stops }) {
  byId("name").textContent = nameOf(student);
  byId("class-page").hash = new URLSearchParams({ course, group });
  byId("question").textContent = "…";
  byId("feedback").textContent = "";
  byId("pond").onclick = null;
  byId("pond").replaceChildren(...Array.from({ length: LAST_PAD + 1 }, (_, pad) => element("button", pad, pad ? "" : "frog")));
  byId("pond").firstChild.focus();
  showSkills(stops);
}

function showSkills(stops) {
  const chips = [...stops].map(([skill, reason]) => element("li", reason ? `${skill}: ${STOPS[reason]}` : skill, reason ?? ""));
  byId("skills").replaceChildren(...chips);
}

// Null says that all is well again.
function report(own, error) {
  if (visit !== own) return;
  if (error && error !== own.trouble) console.warn(error);
  if (error) own.waiting?.abort();
  own.trouble = error;
  showNotice();
}

function showNotice() {
  const { player, client, trouble } = visit;
  const [lines, waiting] = [[], client.waitingByStudent];
  // An outage that holds up nothing is no news, and might be over.
  const isHeldUp = trouble && (waiting.has(player?.student) || trouble.status < 500);
  if (player && trouble?.status === 401) lines.push("Ask your teacher for a new link. You can keep playing.");
  else if (player && isHeldUp) lines.push("We cannot reach your teacher just now. You can keep playing.");
  for (const [student, count] of waiting) {
    const answers = count === 1 ? "1 answer" : `${count} answers`;
    if (student !== player?.student) lines.push(`This device is keeping ${answers} for ${nameOf(student)}.`);
    else if (trouble) lines.push(`This device is keeping ${answers} for you.`);
  }
  const text = lines.join("\n");
  if (byId("notice").textContent !== text) byId("notice").textContent = text;
  byId("notice").hidden = !text;
}

// The gateway's pages take a script's address only through a policy.
const trusted = window.trustedTypes?.createPolicy("offline", { createScriptURL: () => "offline.js" });
navigator.serviceWorker?.register(trusted?.createScriptURL("") ?? "offline.js").catch(console.warn);

// Nothing here reloads the page, which without a service worker would fail offline.
byId("change").onclick = () => begin(setPlayer(null));
addEventListener("hashchange", () => begin(currentPlayer()));
begin(currentPlayer());
setInterval(showNotice, 1000);
