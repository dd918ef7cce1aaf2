// Names, paths and reasons come from peers. They reach the page only as text nodes and attributes.

const HANDLERS = ["onclick", "ondragover", "ondragleave", "ondrop"];
const ICONS = {
  folder: "M3 7a2 2 0 0 1 2-2h4l2 2.5h8a2 2 0 0 1 2 2V17a2 2 0 0 1-2 2H5a2 2 0 0 1-2-2z",
  file: "M7 3h7l5 5v11a2 2 0 0 1-2 2H7a2 2 0 0 1-2-2V5a2 2 0 0 1 2-2zM14 3v5h5",
  film: "M5 5h14a2 2 0 0 1 2 2v10a2 2 0 0 1-2 2H5a2 2 0 0 1-2-2V7a2 2 0 0 1 2-2zM10 9l5 3-5 3z",
  link: "M5 19v-5a5 5 0 0 1 5-5h9M15 5l4 4-4 4",
  machine: "M5 5h14a1 1 0 0 1 1 1v9a1 1 0 0 1-1 1H5a1 1 0 0 1-1-1V6a1 1 0 0 1 1-1zM9 20h6M12 16v4",
  up: "M12 19V5M6 11l6-6 6 6",
  down: "M12 5v14M6 13l6 6 6-6",
  right: "M5 12h14M13 6l6 6-6 6",
  open: "M10 7l5 5-5 5",
  again: "M19 12a7 7 0 1 1-2.3-5.2L19 9M19 4v5h-5",
  plus: "M12 6v12M6 12h12",
  more: "M5 12h1M11.5 12h1M18 12h1",
  check: "M5 12.5l4.5 4.5L19 7.5",
  alert: "M12 6v7M12 17.5v.5",
  pause: "M9 6v12M15 6v12",
  close: "M7 7l10 10M17 7L7 17",
  clock: "M12 4a8 8 0 1 0 0 16 8 8 0 0 0 0-16zM12 8v4l3 2",
};

const nodes = (children) => children.flat(Infinity).filter((child) => child || child === 0);

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = value;
    else if (value !== false && value !== undefined) element.setAttribute(name, value === true ? "" : value);
  }
  for (const child of nodes(children)) element.append(child);
  return element;
}

export const byId = (id) => document.getElementById(id);
export const html = (tag, attributes, ...children) =>
  fill(document.createElement(tag), attributes, children);
export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
export const span = (style, ...children) => html("span", { class: style }, children);
export const icon = (name) =>
  svg("svg", { class: `icon ${name}`, viewBox: "0 0 24 24", "aria-hidden": "true" },
    svg("path", { d: ICONS[name] }));
export const button = (label, onclick, attributes = {}) =>
  html("button", { type: "button", onclick, ...attributes }, label);
export const iconButton = (name, label, onclick) =>
  button(icon(name), onclick, { class: "plain", title: label, "aria-label": label });
export const empty = (...text) => html("p", { class: "empty" }, text);

const keyOf = (node) => node.dataset?.key;

function update(old, fresh) {
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes)
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  for (const name of HANDLERS) old[name] = fresh[name];
  updateChildren(old, fresh);
}

function updateChildren(parent, fresh) {
  const wanted = [...fresh.childNodes];
  const keys = new Set(wanted.map(keyOf));
  for (const old of [...parent.children]) if (keyOf(old) && !keys.has(keyOf(old))) old.remove();
  wanted.forEach((node, i) => {
    const old = parent.childNodes[i];
    if (old?.nodeName === node.nodeName && keyOf(old) === keyOf(node)) update(old, node);
    else parent.insertBefore(node, old ?? null);
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}

// Changes only what differs, so that focus and a selection survive. An element with a `data-key` is
// never reused for another key, so a focused button cannot come to stand for another job.
export function show(target, ...children) {
  updateChildren(typeof target === "string" ? byId(target) : target, html("div", {}, children));
}

export function table(headings, rows, otherwise) {
  if (!rows.length) return otherwise && empty(otherwise);
  const row = (tag, cells) => html("tr", {}, cells.map((cell) => html(tag, {}, cell)));
  return html("table", {}, row("th", headings), rows.map((cells) => row("td", cells)));
}

// One line of a list of jobs, machines, shares or versions.
export const item = (key, { badge, title, lines, side, actions }) =>
  html("div", { class: "item", "data-key": key },
    badge,
    html("div", { class: "about" }, html("strong", {}, title), lines),
    html("div", { class: "side" }, side),
    html("div", { class: "actions" }, actions));
export const line = (style, ...text) => html("div", { class: `line ${style}` }, text);
export const badge = (name, style = "") => span(`badge ${style}`, icon(name));
