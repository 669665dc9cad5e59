// Who plays. The address may have ?course=, ?group= and, where tokens are on, #token= with a player's token.
// A player lasts as long as the tab, so the next child on this tablet does not play as the last.

const PATIENCE_MS = 2000;

// The player of a link that was just opened, else the tab's; null if there is none.
export function currentPlayer() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token === null) return recall("sessionStorage", "player");
  history.replaceState(null, "", location.pathname + location.search);
  return setPlayer(holderOf(token));
}

export const setPlayer = (player) => remember("sessionStorage", "player", player);

// The id has this device's tag, so that a nickname is never a real student, nor a child elsewhere.
export function guest(name, course) {
  const made = crypto.getRandomValues(new Uint32Array(1))[0].toString(36);
  const tag = recall("localStorage", "tag") ?? remember("localStorage", "tag", made);
  const query = new URLSearchParams(location.search);
  const place = { course: query.get("course") || course, group: query.get("group") || "visitors" };
  return { ...place, student: `${name} (guest ${tag})` };
}

export const nameOf = (student) => String(student).replace(/ \(guest \w+\)$/, "");

// The gateway's course for guests; null if it takes only tokens. Offline, it is what was last heard.
export async function guestsCourse() {
  const asking = fetch("../v1/course").then(async (reply) => {
    if (reply.ok || reply.status === 401) remember("localStorage", "gateway", await reply.json());
  });
  const late = new Promise((resolve) => recall("localStorage", "gateway") && setTimeout(resolve, PATIENCE_MS));
  await Promise.race([asking, late]).catch(() => {});
  const { course = null } = recall("localStorage", "gateway") ?? { course: "default" };
  return course;
}

function holderOf(token) {
  try {
    const payload = atob(token.split(".")[1].replaceAll("-", "+").replaceAll("_", "/"));
    const { role, sub, course } = JSON.parse(new TextDecoder().decode(Uint8Array.from(payload, (byte) => byte.charCodeAt(0))));
    const courses = [course].flat();
    const asked = new URLSearchParams(location.search).get("course");
    return role === "player" ? { token, student: sub, course: courses.includes(asked) ? asked : courses[0] } : null;
  } catch {
    return null; // The link was cut short.
  }
}

// A browser can deny its storage, and then these last only as long as the page.
const unstored = new Map();

function remember(storage, name, value) {
  try {
    window[storage].setItem(`lily-pads:${name}`, JSON.stringify(value));
  } catch {
    unstored.set(name, value);
  }
  return value;
}

function recall(storage, name) {
  try {
    return unstored.has(name) ? unstored.get(name) : JSON.parse(window[storage].getItem(`lily-pads:${name}`));
  } catch {
    return null;
  }
}
