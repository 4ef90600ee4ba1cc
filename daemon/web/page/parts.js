// Pieces that several views share.

import { h } from "./dom.js";
import { instant, number, resourceName } from "./format.js";
import { adjust, current, go, href, hrefHere, isAbsolute, typedTime } from "./route.js";

const SUBJECT = /(?<![\w./-])((?:pod|job|claim|queue|node)\/[\w./-]*\w|pod [\w-]+\/[\w.-]*\w)/;
const TIMESTAMP = /\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ/g;
const FIRST_FEW = 3;
const MOST_UNFOLDED = 6;
const TONES = {
  good: ["running", "bound", "started", "open", "ready", "leader"],
  wait: ["waiting", "pending", "held", "terminating", "cordoned", "interrupted", "closing", "closed"],
  bad: ["evicted", "failed", "reverted", "refused", "lost", "broken", "not ready", "not-ready", "no answer"],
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

/** A long list is folded, and `total` may count nodes that were not sent. */
export function nodeLinks(names, total = names.length) {
  const links = (some) => some.map((name, index) => [index && ", ", link(`node/${name}`)]);
  if (names.length > MOST_UNFOLDED) {
    const rest = names.slice(FIRST_FEW);
    return [
      links(names.slice(0, FIRST_FEW)),
      " ",
      h("details", h("summary", `and ${number(rest.length)} more`), links(rest)),
    ];
  }
  return names.length && [links(names), total > names.length && [" ", more(total - names.length)]];
}

/** Leads to the same view with every list whole. */
export function more(count, label = `and ${number(count)} more`) {
  const onclick = (event) => {
    event.preventDefault();
    adjust({ all: "true" });
  };
  return count && h("a.more", { href: hrefHere({ all: "true" }), onclick }, label);
}

/** A time that takes the page there. */
export function timeLink(time, sameDay) {
  const title = `Show this moment (${new Date(time).toLocaleString()} where you are)`;
  return h("a.time", { href: hrefHere({ at: time }), title }, instant(time, sameDay));
}

/** Tephra's own words, in which each other subject is a link and times on the day of `sameDay` are short. */
export function prose(text, sameDay) {
  const short = (time) => (Date.parse(time) ? instant(time, sameDay) : time);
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
export function table(rows, columns, total) {
  const cell = (row, [heading, content, classes = ""]) => labelled(h(`td.${classes}`, content(row)), heading);
  const cells = columns.map((column) => rows.map((row) => cell(row, column)));
  const present = (_, index) => cells[index].some((each) => each.hasChildNodes());
  const [shown, shownCells] = [columns.filter(present), cells.filter(present)];
  const head = h(
    "thead",
    h(
      "tr",
      shown.map(([heading, , classes = ""]) => h(`th.${classes}`, { scope: "col" }, heading)),
    ),
  );
  const body = h(
    "tbody",
    rows.map((_, index) =>
      h(
        "tr",
        shownCells.map((column) => column[index]),
      ),
    ),
  );
  const sum = (column, index) => (column[2] === "name" ? h("td.name", !index && "Total") : cell(total, column));
  return (
    rows.length &&
    h(
      "div.scroll",
      h(`table.${shown.length > 4 ? "cards" : ""}`, head, body, total && h("tfoot", h("tr", shown.map(sum)))),
    )
  );
}

/** On a narrow screen a table's rows become cards, and each cell shows its own heading. */
function labelled(cell, heading) {
  if (typeof heading === "string") cell.dataset.label = heading;
  return cell;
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

export function resourceTabs(chosen, resources) {
  return tabs(
    "resource",
    chosen,
    resources.map((name) => [name, resourceName(name)]),
  );
}

/** A field that sets one parameter of the address. `suggestions` are offered as it is typed in. */
export function field(
  name,
  label,
  { value = current().params[name] ?? "", placeholder = "", suggestions = [], read = (text) => text.trim() } = {},
) {
  const onchange = (event) => go({ [name]: read(event.target.value), offset: "" });
  const input = h("input", { name, value, placeholder, onchange, autocomplete: "off", spellcheck: false });
  input.setAttribute("list", `${name}-suggestions`);
  const options = suggestions.map((each) => h("option", { value: each }));
  return h("label.field", h("span.quiet", label), input, h("datalist", { id: `${name}-suggestions` }, options));
}

/** A menu that sets one parameter of the address. `options` are `[value, label]`. */
export function menu(name, label, options) {
  const onchange = (event) => go({ [name]: event.target.value, offset: "" });
  const option = ([value, text]) =>
    h("option", { value, defaultSelected: value === (current().params[name] ?? "") }, text);
  return h("label.field", h("span.quiet", label), h("select", { name, onchange }, options.map(option)));
}

/** The two ends of a period, in any of the ways to write a time. */
export function periodFields() {
  const end = (name, label, placeholder) => {
    const time = current().params[name] ?? "";
    return field(name, label, { value: isAbsolute(time) ? instant(time) : time, placeholder, read: typedTime });
  };
  return [end("since", "From", "a date, or -7d"), end("until", "To", "the time shown")];
}

export function legend(...keys) {
  return h(
    "span.legend",
    keys.map((key) => h("span", h(`i.key.${key}`), key)),
  );
}

/** A bar of `[classes, amount, title, text]` parts, out of `whole`. The numbers always stand beside it too. */
export function meter(whole, parts, ...marks) {
  const piece = ([classes, size, title = "", text]) =>
    size > 0 && h(`span.${classes}`, { title, style: { width: along(size, whole) } }, text);
  return h("div.meter", { ariaHidden: "true" }, parts.map(piece), marks);
}

export function along(value, whole) {
  return `${whole ? Math.min(100, (100 * value) / whole).toFixed(2) : 0}%`;
}
