// Keeps the screen that the address names in step with the gateway.

import {
  addressWith,
  amend,
  chosen,
  rememberPlace,
  restorePlace,
  screenKey,
  takeToken,
  toggleAll,
} from "./address.js";
import { byId, h, show, showSteadily, wasMistapped } from "./dom.js";
import { get, getFile, isFinal, signIn, signOut } from "./gateway.js";
import { clearHeader, showConnection, showHeader } from "./header.js";
import { classScreen } from "./overview.js";
import { forgetResumes, resume } from "./resume.js";
import { skillScreen } from "./skill.js";
import { forgetPlaces, studentScreen } from "./student.js";
import { SKILL_COLUMNS } from "./students.js";
import { askForTests, forgetTests, testScreen } from "./tests.js";
import { now, setClock, time } from "./words.js";

const REFRESH_MS = 2000;
const PATIENCE_MS = 4000;
const TYPING_MS = 150;
// A class that is slow to work out is asked for less often, to leave the gateway time for games.
const REST_FOR_EACH_MS = 5;
const NOT_YOURS = "It is not among the groups that you are signed in for, or it has no answers yet.";

let course = "";
let shownKey = null;
let build = null;
let updatedAt = null;
let downloadFailed = false;
let round = 0;
let timer;

function clearScreen(...instead) {
  build = updatedAt = shownKey = null;
  downloadFailed = false;
  forgetResumes();
  forgetPlaces();
  byId("screen").replaceChildren(...instead);
}

function redraw(draw = show) {
  if (!build) return;
  draw(byId("screen"), build());
  const { search, order } = chosen();
  for (const [id, value] of Object.entries({ search, order: order || "name" })) {
    if (byId(id) && byId(id).value !== value) byId(id).value = value;
  }
}

// Stops refreshing. A reply that is still on its way is then dropped.
function pause() {
  clearTimeout(timer);
  const mine = ++round;
  return () => mine === round;
}

async function refresh(draw = show) {
  const current = pause();
  const started = performance.now();
  const watchdog = setTimeout(() => current() && showLost(), PATIENCE_MS);
  try {
    const directory = await get("v1/class/groups");
    if (!current()) return;
    course = chosen().course || directory.default_course;
    setClock(directory.now);
    byId("sign-in").hidden = true;
    showHeader(directory, course);
    const screen = await fetchScreen(directory);
    if (current()) present(screen, draw);
  } catch (error) {
    if (!current()) return;
    if (error.status === 401) return askToSignIn(byId("sign-out").hidden ? "" : "Your sign-in has ended.");
    if (isFinal(error)) present(() => problemScreen(error));
    else showLost();
  } finally {
    clearTimeout(watchdog);
  }
  const rest = Math.min(
    Math.max(REFRESH_MS, REST_FOR_EACH_MS * (performance.now() - started)),
    5 * REFRESH_MS,
  );
  if (current()) timer = setTimeout(refreshWhenSeen, rest);
}

function refreshWhenSeen() {
  if (document.hidden) timer = setTimeout(refreshWhenSeen, REFRESH_MS / 4);
  else refresh(showSteadily);
}

// A function that builds the chosen screen from the gateway's reply.
async function fetchScreen({ groups }) {
  const { group, student, skill, test, search, order, page } = chosen();
  const own = groups.filter((each) => each.course === course);
  const title = group || (own.length === 1 && own[0].name) || "All students";
  const testsOf = (query) => askForTests({ course, ...query }, () => redraw(showSteadily));
  if (student) {
    const view = await get("v1/class/student", { course, student_id: student });
    const tests = testsOf({ student_id: student });
    return () => studentScreen(view, title, tests.found);
  }
  if (test) {
    const tests = testsOf({ group, test });
    return () => (tests.refusal ? problemScreen(tests.refusal) : testScreen(test, tests.found, title));
  }
  if (skill) {
    const view = await get("v1/class/skill", { course, group, skill });
    return () => skillScreen(view, title);
  }
  const view = await get("v1/class", {
    course,
    group,
    search,
    order,
    page,
    columns: SKILL_COLUMNS,
    statuses: "false",
  });
  const tests = testsOf({ group });
  return () => classScreen(view, title, downloadFailed, tests.found);
}

function present(screen, draw) {
  [build, updatedAt] = [screen, now()];
  redraw(draw);
  showConnection("live", "Live");
  if (shownKey !== screenKey()) restorePlace();
  shownKey = screenKey();
}

function problemScreen({ status, message }) {
  const { student, skill, test } = chosen();
  const what = student ? "student" : test ? "test" : skill ? "skill" : "class";
  return h(
    "section",
    { class: "card message", role: "alert" },
    h("h1", { tabindex: -1 }, `This ${what} cannot be shown`),
    h("p", {}, status === 403 || status === 404 ? NOT_YOURS : message),
    h("a", { href: "#" }, "Back to your students"),
  );
}

function showLost() {
  showConnection(
    "lost",
    updatedAt ? `Not live since ${time(updatedAt)}. Trying again…` : "Not live yet. Still trying…",
  );
}

function askToSignIn(cause) {
  pause();
  clearScreen();
  forgetTests();
  byId("sign-in").hidden = false;
  clearHeader();
  showConnection("", "");
  show(byId("sign-in-cause"), cause);
  byId("link").focus();
}

async function signInWith(token) {
  const current = pause();
  clearScreen();
  forgetTests();
  clearHeader();
  try {
    await signIn(token);
    if (current()) refresh();
  } catch (error) {
    if (!current()) return;
    if (isFinal(error)) return refuseLink(error.message, current);
    askToSignIn("learnstream did not answer. Try again in a moment.");
    byId("link").value = token;
  }
}

// A refused link ends no earlier sign-in, and on a shared computer the teacher must see that.
async function refuseLink(cause, current) {
  const { viewer } = await get("v1/class/groups").catch(() => ({}));
  if (!current()) return;
  if (!viewer) return askToSignIn(cause);
  askToSignIn([cause, " This browser is ", h("a", { href: "./" }, "still signed in"), " from before."]);
  byId("sign-out").hidden = false;
}

async function leave() {
  pause();
  clearScreen();
  try {
    await signOut();
    history.replaceState(null, "", "#");
    askToSignIn("You are signed out.");
  } catch {
    clearScreen(
      h(
        "p",
        { class: "problem", role: "alert" },
        "You are still signed in, because learnstream did not answer. Try again, or quit the browser.",
      ),
    );
  }
}

function followAddress() {
  const token = takeToken();
  if (token !== null) return signInWith(token);
  if (shownKey !== screenKey()) clearScreen(h("p", { class: "loading" }, "Loading…"));
  refresh();
}

async function download(title) {
  downloadFailed = false;
  redraw();
  try {
    const href = URL.createObjectURL(await getFile("v1/class.csv", { course, group: chosen().group }));
    h("a", { href, download: `${title} gradebook.csv` }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60000);
  } catch {
    downloadFailed = true;
    redraw();
  }
}

const START = { student: "", skill: "", test: "", search: "", page: "", all: "" };

document.addEventListener("input", ({ target: { id, value } }) => {
  if (id === "course") location.hash = addressWith({ ...START, course: value, group: "" });
  if (id === "group") location.hash = addressWith({ ...START, group: value });
  if (id === "search" || id === "order") {
    amend({ [id]: value, page: "" });
    pause();
    timer = setTimeout(refresh, TYPING_MS);
  }
});
document.addEventListener("click", async (event) => {
  const { target, detail: clicks } = event;
  const link = target.closest("a");
  if (link && wasMistapped(link)) return event.preventDefault();
  if (link) rememberPlace(link);
  if (target.closest(".pager a")) byId("students").scrollIntoView();
  const button = target.closest("button");
  const data = button?.dataset ?? {};
  if (data.jump) {
    byId("students").scrollIntoView();
    byId(data.jump).focus({ preventScroll: true });
  }
  if (data.all) {
    toggleAll(data.all);
    redraw();
  }
  if (data.download && clicks < 2) download(data.download);
  if (data.resume && clicks < 2) {
    await resume(button, course, chosen().student, redraw);
    if (build) refresh();
  }
});
byId("sign-out").addEventListener("click", leave);
byId("sign-in-form").addEventListener("submit", (event) => {
  event.preventDefault();
  const pasted = byId("link").value;
  byId("link").value = "";
  // A whole link or its token alone, perhaps broken over lines by an email.
  signInWith(pasted.replace(/\s/g, "").replace(/^.*[#&]token=([^&>]*).*$/, "$1"));
});
let scrolling;
addEventListener("scroll", () => {
  clearTimeout(scrolling);
  scrolling = setTimeout(() => shownKey === screenKey() && rememberPlace(), 200);
});
addEventListener("hashchange", followAddress);
history.scrollRestoration = "manual";
followAddress();
