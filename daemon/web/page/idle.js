// Idle capacity, by cause.

import { get } from "./api.js";
import { h } from "./dom.js";
import { amount, byInterest, counted, number, percent, resourceName } from "./format.js";
import { empty, meter, nodeLinks, table } from "./parts.js";
import { href } from "./route.js";

export const title = "Idle";

const SHADES = 8;
const SPREAD = [
  ["Nodes", (part) => number(part.nodes), "number"],
  ["Most on", (part) => nodeLinks(part.examples.map((node) => node.replace("node/", "")))],
];

export function load({ params: { at } }) {
  return get("idle", { at });
}

export function render({ nodes, resources }) {
  return [
    h(
      "div.controls",
      h("h1", `Idle capacity on ${counted(nodes, "node")}`),
      h("a", { href: href("nodes") }, "See it on the map →"),
    ),
    resources.length ? idleResources(resources, SPREAD) : empty("There is no node at this time."),
  ];
}

export function idleResources(resources, moreColumns = []) {
  // A cause has one shade in every resource.
  const causes = [...new Set(resources.flatMap(({ parts }) => parts.map(({ cause }) => cause)))].sort();
  const shade = (part) => `shade-${causes.indexOf(part.cause) % SHADES}`;
  const ordered = resources.toSorted((one, other) => byInterest(one.resource, other.resource));
  return ordered.map((each) => idleResource(each, shade, moreColumns));
}

function idleResource({ resource, total, used, idle, overcommitted, parts }, shade, moreColumns) {
  const of = (value) => amount(resource, value);
  const place = (part) => parts.indexOf(part) + 1;
  const summary = ` ${of(idle)} of ${of(total)} idle, ${percent(total && used / total)} used`;
  return h(
    "section.idle",
    h("h2", resourceName(resource), h("span.quiet", summary)),
    overcommitted && h("p.fault", `Pods hold a further ${of(overcommitted)} that their nodes no longer offer.`),
    meter(total, [
      ["taken", used, "used", "used"],
      ...parts.map((part) => [shade(part), part.amount, part.text, place(part)]),
    ]),
    table(parts, [
      ["Why it is idle", (part) => [h(`i.key.${shade(part)}`, place(part)), part.text], "cause"],
      ["Amount", (part) => of(part.amount), "number"],
      ...moreColumns,
    ]),
  );
}
