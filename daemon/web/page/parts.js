// Pieces that several views share.

import { h } from "./dom.js";
import { instant, number } from "./format.js";
import { current, href, hrefHere } from "./route.js";

const SUBJECT = /(?<![\w./-])((?:pod|job|claim|queue|node)\/[\w./-]*\w|pod [\w-]+\/[\w.-]*\w)/;
const TIMESTAMP = /\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ/g;
const TONES = {
  good: ["running", "bound", "started", "open", "ready", "leader"],
  wait: ["waiting", "pending", "held", "terminating", "cordoned", "closing", "closed"],
  bad: ["evicted", "failed", "reverted", "refused", "lost", "broken", "not ready"],
  note: ["admitted", "reserved", "kept", "promised", "shadow", "standby"],
};

export function tone(word) {
  return Object.keys(TONES).find((name) => TONES[name].includes(word.toLowerCase())) ?? "plain";
}

export function badge(word) {
  return h(`span.badge.${tone(word)}`, word);
}

/** A link to what explains a subject. Its namespace is shown quietly, and its kind not at all. */
export function link(subject, params = {}) {
  const [, ...parts] = subject.split("/");
  const name = parts.pop();
  return h("a", { href: href(subject, params) }, parts.length && h("span.quiet", `${parts.join("/")}/`), name);
}

export function nodeLinks(names, total = names.length) {
  const links = names.map((name, index) => [index && ", ", link(`node/${name}`)]);
  return names.length && [links, total > names.length && [" ", more(total - names.length)]];
}

export function more(count) {
  return count && h("span.quiet", `and ${number(count)} more`);
}

/** A time that takes the page there. */
export function timeLink(time, sameDay) {
  const title = `Show this moment (${new Date(time).toLocaleString()} where you are)`;
  return h("a.time", { href: hrefHere({ at: time }), title }, instant(time, sameDay));
}

/** Tephra's own words, in which each other subject is a link and times on the day of `sameDay` are short. */
export function prose(text, sameDay) {
  const short = (time) => (sameDay?.startsWith(time.slice(0, 11)) ? time.slice(11, -1) : time);
  const parts = text.replace(TIMESTAMP, short).split(SUBJECT);
  return parts.map((part, index) => {
    const subject = part.replace(" ", "/");
    return index % 2 && subject !== current().path ? h("a", { href: href(subject) }, part) : part;
  });
}

/** Nothing at all, if it has no content. */
export function section(title, ...content) {
  return content.flat(Infinity).some(Boolean) && h("section", h("h2", title), content);
}

export function empty(...content) {
  return h("p.empty", content);
}

/** `columns` are `[heading, row => content, classes]`. One that is blank in every row is left out. */
export function table(rows, columns) {
  const cells = columns.map(([heading, content, classes = ""]) => ({
    heading: h(`th.${classes}`, { scope: "col" }, heading),
    column: rows.map((row) => h(`td.${classes}`, content(row))),
  }));
  const shown = cells.filter(({ column }) => column.some((cell) => cell.hasChildNodes()));
  const head = h("thead", h("tr", shown.map(({ heading }) => heading)));
  const body = h("tbody", rows.map((_, index) => h("tr", shown.map(({ column }) => column[index]))));
  return rows.length && h("div.scroll", h("table", head, body));
}

/** Links of which one is chosen. `options` are `[label, address, chosen]`. */
export function choices(options) {
  return options.map(([label, address, chosen]) => h("a", { href: address, ariaCurrent: String(chosen) }, label));
}

/** Chooses the value of one parameter of the address. `options` are `[value, label]`. */
export function tabs(name, chosen, options) {
  const target = (value) => hrefHere({ [name]: value, offset: "" });
  const links = choices(options.map(([value, label]) => [label, target(value), value === chosen]));
  return h("nav.tabs", { ariaLabel: name }, links);
}

/** A bar of `[classes, amount, title]` parts, out of `whole`. The numbers always stand beside it too. */
export function meter(whole, parts, ...marks) {
  const piece = ([classes, size, title = ""]) =>
    size > 0 && h(`span.${classes}`, { title, style: { width: along(size, whole) } });
  return h("div.meter", { ariaHidden: "true" }, parts.map(piece), marks);
}

export function along(value, whole) {
  return `${whole ? Math.min(100, (100 * value) / whole).toFixed(2) : 0}%`;
}
