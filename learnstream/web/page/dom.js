// Builds and updates the page. It is all elements and text nodes, so an id can never become markup.

const SVG_TAGS = new Set(["svg", "g", "line", "polyline", "circle", "rect", "text", "path"]);
const STILL_PIXELS = 8;
const REACTION_MS = 700;

export const byId = (id) => document.getElementById(id);

export function h(tag, attributes, ...children) {
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== null) element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity).filter((child) => child !== null && child !== false));
  return element;
}

// A name that a user chose: it keeps its spaces, and its direction stays its own.
export const name = (text) => h("bdi", { class: "name" }, text);

// Makes `parent` hold these children. Nodes are reused, so focus and scrolling outlast a refresh.
// A node with a `data-key` is only ever reused for that key: a control never changes its meaning.
export function show(parent, ...children) {
  const focused = document.activeElement;
  patchChildren(parent, h("div", {}, ...children));
  if (focused !== document.activeElement) focused?.focus({ preventScroll: true });
}

let holding = false;
const movedAt = new WeakMap();

// `show`, for news that nobody asked for. The list under the pointer keeps its rows in their order,
// new ones go last, and the page scrolls to keep the pointer's row where it is.
export function showSteadily(parent, ...children) {
  const top = (node) => node.getBoundingClientRect().top;
  const row = parent.querySelector("li:hover, tr:hover");
  const before = new Map([...parent.querySelectorAll("a"), row ?? parent].map((node) => [node, top(node)]));
  holding = true;
  show(parent, ...children);
  holding = false;
  if (row?.isConnected) scrollBy(0, top(row) - before.get(row));
  for (const link of parent.querySelectorAll("a")) {
    if (!(Math.abs(top(link) - before.get(link)) < STILL_PIXELS)) movedAt.set(link, performance.now());
  }
}

// A finger gives no warning, so on a touch screen a link that has just moved was not the one meant.
export const wasMistapped = (link) =>
  matchMedia("(hover: none)").matches && performance.now() - movedAt.get(link) < REACTION_MS;

function patchChildren(old, fresh) {
  const kindOf = (node) => `${node.nodeName} ${node.dataset?.key ?? ""}`;
  const spare = new Map();
  for (const node of old.childNodes) {
    if (!spare.get(kindOf(node))?.push(node)) spare.set(kindOf(node), [node]);
  }
  const wanted = [...fresh.childNodes].map((node) => patched(spare.get(kindOf(node))?.shift(), node));
  const gone = [...spare.values()].flat();
  if (holding && old.matches("ol:hover, tbody:hover")) {
    for (const node of gone) node.classList.add("gone");
    return old.append(...wanted.filter((node) => node.parentNode !== old));
  }
  for (const node of gone) {
    if (holding && node.querySelector?.("li:hover")) node.classList.add("gone");
    else node.remove();
  }
  let next = old.firstChild;
  for (const node of wanted) {
    if (node === next) next = next.nextSibling;
    else old.insertBefore(node, next);
  }
}

function patched(old, fresh) {
  if (!old) return fresh;
  if (old.nodeName === "DETAILS") fresh.open = old.open;
  if (old.isEqualNode(fresh)) return old;
  if (old.nodeType === Node.TEXT_NODE) return Object.assign(old, { data: fresh.data });
  for (const attribute of old.getAttributeNames()) {
    if (!fresh.hasAttribute(attribute)) old.removeAttribute(attribute);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  patchChildren(old, fresh);
  return old;
}
