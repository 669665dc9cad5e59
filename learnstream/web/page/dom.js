// Builds and updates the page. It is all elements and text nodes, so an id can never become markup.

const SVG_TAGS = new Set(["svg", "g", "line", "polyline", "circle", "rect", "text", "path"]);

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

function patchChildren(old, fresh) {
  const kindOf = (node) => `${node.nodeName} ${node.dataset?.key ?? ""}`;
  const spare = new Map();
  for (const node of old.childNodes) {
    if (!spare.get(kindOf(node))?.push(node)) spare.set(kindOf(node), [node]);
  }
  const wanted = [...fresh.childNodes].map((node) => patched(spare.get(kindOf(node))?.shift(), node));
  for (const node of [...spare.values()].flat()) node.remove();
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
