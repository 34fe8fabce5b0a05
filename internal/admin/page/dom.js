// Updates the document in place, so that a refresh keeps focus and selection. Nothing here parses HTML.

export const byID = (id) => document.getElementById(id);

// Returns the elements under root that have a data-is attribute, by its value.
export function parts(root) {
  const found = { root };
  for (const element of root.querySelectorAll("[data-is]")) found[element.dataset.is] = element;
  return found;
}

export function text(element, value) {
  if (element.textContent !== value) element.textContent = value;
}

export function badge(element, value, tone = "") {
  text(element, value);
  element.dataset.tone = tone;
}

const rowsOf = new WeakMap();

// Keeps one copy of a template in parent for each item, and calls fill(row, item, index) on it.
// A row that leaves has its plots destroyed.
export function list(parent, template, items, keyOf, fill) {
  const old = rowsOf.get(parent) ?? new Map();
  const rows = new Map();
  items.forEach((item, index) => {
    let key = keyOf(item);
    while (rows.has(key)) key += "\n";
    const row = old.get(key) ?? parts(byID(template).content.firstElementChild.cloneNode(true));
    rows.set(key, row);
    if (!row.root.parentNode) parent.append(row.root);
    fill(row, item, index);
  });
  for (const [key, row] of old) {
    if (rows.has(key)) continue;
    for (const plot of row.root.querySelectorAll(".plot")) plot.dispatchEvent(new Event("discard"));
    row.root.remove();
  }
  rowsOf.set(parent, rows);
  // A button must not slide away under the pointer.
  if (!parent.matches(":hover")) arrange(parent, [...rows.values()].map((row) => row.root));
}

// Moving an element drops its focus and selection, so the others move around it.
function arrange(parent, elements) {
  const selection = getSelection();
  let next = null;
  for (const element of elements.reverse()) {
    const held = element.contains(document.activeElement) || (!selection.isCollapsed && selection.containsNode(element, true));
    if (!held && element.nextSibling !== next) parent.insertBefore(element, next);
    next = element;
  }
}

export function sentences(parent, items) {
  list(parent, "item", items, String, (row, item) => text(row.root, item));
}
