// Keeps the page in step with the gateway. What is being looked at is kept in the address.

import { byId, h, show } from "./dom.js";
import { Refusal, get, hasToken, keepToken, resume } from "./gateway.js";
import { drawGrid } from "./grid.js";
import { drawOverview } from "./overview.js";
import { drawStudent } from "./student.js";

const REFRESH_MS = 1500;
const PANES = ["class", "empty", "problem", "sign-in"];

const chosen = { course: "", group: "", student: "", search: "", order: "name", page: 1 };
let course = "";
let round = 0;
let timer;

function readAddress() {
  const address = new URLSearchParams(location.hash.slice(1));
  if (address.has("token")) keepToken(address.get("token"));
  const [course, group, student] = ["course", "group", "student"].map((key) => address.get(key) ?? "");
  choose({ course, group, student });
}

function choose(changes) {
  Object.assign(chosen, changes);
  const kept = ["course", "group", "student"].filter((key) => chosen[key]);
  history.replaceState(null, "", `#${new URLSearchParams(kept.map((key) => [key, chosen[key]]))}`);
  refresh();
}

// A reply that was overtaken by a newer choice is dropped.
async function refresh() {
  clearTimeout(timer);
  const mine = ++round;
  const current = () => mine === round;
  try {
    await refreshClass(current);
    if (current()) await refreshStudent(current);
    if (current()) showConnection("live", "Live");
  } catch (error) {
    if (current()) showFailure(error);
  }
  if (current()) timer = setTimeout(() => document.hidden || refresh(), REFRESH_MS);
}

async function refreshClass(current) {
  const directory = await get("v1/class/groups");
  if (!current()) return;
  course = chosen.course || directory.default_course;
  drawChoices(directory);
  const { group, search, order, page } = chosen;
  const view = await get("v1/class", { course, group, search, order, page });
  if (!current()) return;
  chosen.page = view.page;
  drawOverview(view);
  drawGrid(view);
  showPane(view.students ? "class" : "empty");
}

async function refreshStudent(current) {
  if (!chosen.student) return byId("student").close();
  try {
    const student = await get("v1/class/student", { course, student_id: chosen.student });
    if (!current()) return;
    drawStudent(student);
  } catch (error) {
    if (error.status !== 403 && error.status !== 404) throw error;
    if (!current()) return;
    show(byId("trajectory"), h("h2", { id: "student-name" }, "This student is not in the class"));
  }
  if (!byId("student").open) byId("student").showModal();
}

function drawChoices({ notice, groups }) {
  byId("notice").textContent = notice;
  byId("notice").hidden = !notice;
  const courses = [...new Set([...groups.map((group) => group.course), course])];
  const own = groups.filter((group) => group.course === course && group.name !== null);
  const names = new Set([...own.map((group) => group.name), chosen.group].filter(Boolean));
  fill("course", courses.map((each) => [each, each]), course);
  fill("group", [["", "All students"], ...[...names].map((each) => [each, each])], chosen.group);
}

function fill(id, options, value) {
  show(byId(id), options.map(([value, label]) => h("option", { value }, label)));
  if (byId(id).value !== value) byId(id).value = value;
  byId(`${id}-choice`).hidden = options.length < 2;
}

function showPane(shown) {
  for (const pane of PANES) byId(pane).hidden = pane !== shown;
}

function showConnection(state, text) {
  byId("connection").dataset.state = state;
  show(byId("connection"), text);
}

function showFailure(error) {
  if (!(error instanceof Refusal) || error.status >= 500) {
    const cause = error instanceof Refusal ? error.message : "the gateway does not answer";
    return showConnection("lost", `Not live: ${cause}. Trying again…`);
  }
  showConnection("", "");
  byId("student").close();
  if (error.status === 401 || error.status === 403) {
    show(byId("sign-in-cause"), hasToken() ? `Refused: ${error.message}.` : "Paste yours here.");
    return showPane("sign-in");
  }
  show(byId("problem"), h("h2", {}, "This class cannot be shown"), h("p", {}, error.message));
  showPane("problem");
}

async function resumePractice(skill) {
  const problem = byId("student-problem");
  problem.hidden = true;
  try {
    await resume(course, chosen.student, skill);
  } catch (error) {
    problem.textContent = `Practice was not resumed: ${error.message}`;
    problem.hidden = false;
  }
  refresh();
}

const on = (id, type, handle) => byId(id).addEventListener(type, handle);
on("course", "change", ({ target }) => choose({ course: target.value, group: "", page: 1 }));
on("group", "change", ({ target }) => choose({ group: target.value, page: 1 }));
on("order", "change", ({ target }) => choose({ order: target.value, page: 1 }));
on("figure", "change", refresh);
on("search", "input", ({ target }) => choose({ search: target.value, page: 1 }));
on("previous", "click", () => choose({ page: Math.max(chosen.page - 1, 1) }));
on("next", "click", () => choose({ page: chosen.page + 1 }));
on("close", "click", () => byId("student").close());
on("student", "close", () => {
  byId("student-problem").hidden = true;
  choose({ student: "" });
});
on("token-form", "submit", (event) => {
  event.preventDefault();
  keepToken(byId("token").value);
  byId("token").value = "";
  choose({ course: "", group: "" });
});
document.addEventListener("click", ({ target }) => {
  const { student, resume: skill, order } = target.closest("button")?.dataset ?? {};
  if (student) choose({ student });
  if (skill) resumePractice(skill);
  if (order) {
    byId("order").value = order;
    byId("order").scrollIntoView();
    choose({ order, page: 1 });
  }
});
document.addEventListener("visibilitychange", refresh);
window.addEventListener("hashchange", readAddress);
readAddress();
