// Builds elements. A string only ever becomes a text node, so users' text cannot be markup.

// Control characters, and those that reorder or break a line.
const UNSAFE = /[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]/g;

export function visible(text) {
  return String(text).replace(UNSAFE, (found) => {
    const code = found.charCodeAt(0).toString(16);
    return code.length > 2 ? `\\u${code.padStart(4, "0")}` : `\\x${code.padStart(2, "0")}`;
  });
}

export function byId(id) {
  return document.getElementById(id);
}

/** `h("td.number", { title }, ...children)`. The properties may be left out. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes.filter(Boolean));
  if (children[0]?.constructor === Object) {
    const { style, ...properties } = children.shift();
    Object.assign(element, properties);
    Object.assign(element.style, style);
  }
  return fill(element, children);
}

/** Children may be nested in arrays. Those that are falsy, as after `count && ...`, are left out. */
export function fill(element, ...children) {
  const present = children.flat(Infinity).filter(Boolean);
  element.replaceChildren(...present.map((child) => (child instanceof Node ? child : visible(child))));
  return element;
}

/** Replace what an element shows, without costing the reader their selection or the keyboard its place. */
export function refill(element, ...children) {
  const fresh = fill(element.cloneNode(), children);
  const selection = getSelection();
  if (fresh.isEqualNode(element) || (!selection.isCollapsed && element.contains(selection.anchorNode))) return;
  const stops = () => [...element.querySelectorAll("a, button, input")];
  const place = stops().indexOf(document.activeElement);
  element.replaceChildren(...fresh.childNodes);
  stops()[place]?.focus({ preventScroll: true });
}
