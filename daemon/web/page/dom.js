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

/** The properties that `h` gave each element, so that `refill` can give them to the one that stays. */
const given = new WeakMap();

/** `h("td.number", { title }, ...children)`. The properties may be left out. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes.filter(Boolean));
  if (children[0]?.constructor === Object) {
    const { style = {}, ...properties } = children.shift();
    given.set(Object.assign(element, properties), properties);
    for (const [name, value] of Object.entries(style)) element.style.setProperty(name, value);
  }
  return fill(element, children);
}

/** Children may be nested in arrays. Those that are falsy, as after `count && ...`, are left out. */
export function fill(element, ...children) {
  const present = children.flat(Infinity).filter(Boolean);
  element.replaceChildren(...present.map((child) => (child instanceof Node ? child : visible(child))));
  return element;
}

/** Like `fill`, but only what differs is touched, so the selection, the focus and scrolled tables stay as they are. */
export function refill(element, ...children) {
  patchChildren(element, fill(document.createDocumentFragment(), children));
}

function patchChildren(element, fresh) {
  const [olds, news] = [[...element.childNodes], [...fresh.childNodes]];
  news.forEach((child, index) => (olds[index] ? patch(olds[index], child) : element.append(child)));
  for (const extra of olds.slice(news.length)) extra.remove();
}

function patch(old, fresh) {
  if (old.nodeName !== fresh.nodeName) return old.replaceWith(fresh);
  if (old instanceof Text) return old.data === fresh.data || (old.data = fresh.data);
  // A custom element draws itself from its properties.
  if (old.localName.includes("-")) return Object.assign(old, given.get(fresh));
  patchAttributes(old, fresh);
  const handlers = Object.keys({ ...given.get(old), ...given.get(fresh) }).filter((name) => name.startsWith("on"));
  for (const name of handlers) old[name] = fresh[name];
  const before = given.get(old)?.value;
  given.set(old, given.get(fresh));
  patchChildren(old, fresh);
  // What is being typed stays, until the field is told to show something else.
  if (old instanceof HTMLInputElement && fresh.value !== before) old.value = fresh.value;
  if (old instanceof HTMLSelectElement) old.value = old.querySelector("[selected]")?.value ?? "";
}

function patchAttributes(old, fresh) {
  // Whether a folded list is open is the reader's choice.
  for (const name of old.getAttributeNames())
    if (name !== "open" && !fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) === value) continue;
    // The content policy forbids the attribute, and allows the property.
    if (name === "style") old.style.cssText = fresh.style.cssText;
    else old.setAttribute(name, value);
  }
}
