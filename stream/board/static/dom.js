// Builds the page from nodes. No string is ever parsed as HTML, so users' text stays text.

const SHAPES = new Set(["svg", "g", "path", "line", "circle", "text"]);

/** h("a.quiet", {href}, "text", [more]). Attributes that are null or false are left out. */
export function h(name, attributes, ...children) {
  const [tag, ...classes] = name.split(".");
  const node = SHAPES.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  node.classList.add(...classes.filter(Boolean));
  for (const [key, value] of Object.entries(attributes ?? {})) {
    if (key === "style") Object.assign(node.style, value);
    else if (key.startsWith("on")) node.addEventListener(key.slice(2), value);
    else if (value != null && value !== false) node.setAttribute(key, value);
  }
  node.append(...present(children));
  return node;
}

/** Leaves alone what has not changed, and gives focus back to the element with the same data-key. */
export function show(parent, ...children) {
  const fresh = parent.cloneNode(false);
  fresh.append(...present(children));
  if (fresh.isEqualNode(parent)) return;
  const key = parent.contains(document.activeElement) && document.activeElement.dataset.key;
  parent.replaceChildren(...fresh.childNodes);
  if (key) parent.querySelector(`[data-key="${CSS.escape(key)}"]`)?.focus({ preventScroll: true });
}

/** Options are [value, label]. */
export function options(pairs, chosen) {
  return pairs.map(([value, label]) => h("option", { value, selected: value === chosen }, label));
}

export function card(title, ...children) {
  return h("section.card", { "aria-label": title }, h("h2", null, title), children);
}

/** Rows are lists of cells, and the first names its row. */
export function table(name, titles, rows) {
  return h(`table.plain.${name}`, null,
    h("thead", null, h("tr", null, titles.map((title) => h("th", { scope: "col" }, title)))),
    h("tbody", null, rows.map(([first, ...cells]) => h("tr", null, h("th", { scope: "row" }, first), cells.map((cell) => h("td", null, cell))))));
}

export const figure = (label, value, note) => h("div.figure", null, h("span", null, label), h("b", null, value), h("small", null, note));

function present(children) {
  return children.flat(Infinity).filter((child) => child != null && child !== false && child !== "");
}
