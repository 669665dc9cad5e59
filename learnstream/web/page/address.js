// What is being looked at. It lives in the address, so Reload, Back and new tabs all work.

const KEYS = ["course", "group", "student", "skill", "test", "search", "order", "page", "all"];

const parameters = () => new URLSearchParams(location.hash.slice(1));

export function chosen() {
  const given = parameters();
  return Object.fromEntries(KEYS.map((key) => [key, given.get(key) ?? ""]));
}

// The present address with some choices changed. An empty choice is left out.
export function addressWith(changes) {
  const choices = { ...chosen(), ...changes };
  return `#${new URLSearchParams(KEYS.filter((key) => choices[key]).map((key) => [key, choices[key]]))}`;
}

// Changes the address without adding a step to the browser's history.
export const amend = (changes) => history.replaceState(history.state, "", addressWith(changes));

// Removes a sign-in link's token from the address, and returns it.
export function takeToken() {
  const token = parameters().get("token");
  if (token !== null) amend({});
  return token;
}

// Which screen is shown. Search, order and page only change a part of it.
export function screenKey() {
  const { course, group, student, skill, test } = chosen();
  return JSON.stringify([course, group, student, skill, test]);
}

// Long lists show their first few entries, unless the address names them under `all`.
export const showsAll = (list) => chosen().all.split(" ").includes(list);

export function toggleAll(list) {
  const others = chosen()
    .all.split(" ")
    .filter((each) => each && each !== list);
  amend({ all: (showsAll(list) ? others : [...others, list]).join(" ") });
}

// By screen, since the page's own back link makes a new step in the browser's history.
const places = new Map();
let returning = false;

// Notes the scroll position and the link in use, for when Back or Reload returns here.
export function rememberPlace(used = document.activeElement) {
  const place = { top: scrollY, link: used.getAttribute("href"), part: used.closest("section[id]")?.id };
  history.replaceState(place, "");
  places.set(screenKey(), place);
  returning = used.matches(".back");
}

export function restorePlace() {
  const { top = 0, link, part } = history.state ?? (returning && places.get(screenKey())) ?? {};
  returning = false;
  const links = document.getElementById(part)?.querySelectorAll("a") ?? [];
  const used = [...links].find((each) => each.getAttribute("href") === link);
  // Someone who is stepping through the groups with the arrow keys keeps the focus.
  if (!document.activeElement.closest("header select")) {
    (used ?? document.querySelector("#screen h1"))?.focus({ preventScroll: true });
  }
  scrollTo(0, top);
}
