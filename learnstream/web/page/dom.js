// Everything on the page is built from elements and text nodes, so an id can never become markup.

const SVG_TAGS = new Set(["svg", "g", "line", "polyline", "polygon", "circle", "text", "path"]);

export const byId = (id) => document.getElementById(id);
export const percent = (share) => `${Math.round(share * 100)}%`;
export const count = (number, noun) =>
  `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

export function h(tag, attributes, ...children) {
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== null) element.setAttribute(name, value);
  }
  element.append(...present(children));
  return element;
}

// A name that a user chose: it keeps its spaces, and its direction stays its own.
export const name = (text) => h("bdi", { class: "name", title: text }, text);

// Makes `parent` hold these children. Nodes are reused, so focus and scrolling outlast a refresh.
export function show(parent, ...children) {
  const wanted = h("div", {}, ...children);
  patchChildren(parent, wanted);
}

function present(children) {
  return children.flat(Infinity).filter((child) => child !== null && child !== false);
}

function patchChildren(old, fresh) {
  const wanted = [...fresh.childNodes];
  const existing = [...old.childNodes];
  existing.slice(wanted.length).forEach((node) => node.remove());
  wanted.forEach((node, place) => {
    if (existing[place]) patch(existing[place], node);
    else old.append(node);
  });
}

function patch(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeName !== fresh.nodeName || old.nodeType === Node.TEXT_NODE) {
    old.replaceWith(fresh);
    return;
  }
  for (const attribute of old.getAttributeNames()) {
    if (!fresh.hasAttribute(attribute)) old.removeAttribute(attribute);
  }
  for (const { name, value } of fresh.attributes) old.setAttribute(name, value);
  patchChildren(old, fresh);
}
