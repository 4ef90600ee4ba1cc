// Resource-hours over a period, by whoever pays for them.

import { get } from "./api.js";
import { h } from "./dom.js";
import { amount, instant, interesting, number, percent, resourceName } from "./format.js";
import { empty, field, legend, link, meter, periodFields, resourceTabs, table, tabs } from "./parts.js";
import { href } from "./route.js";

export const title = "Usage";

const GROUPINGS = [
  ["queue", "Queue"],
  ["namespace", "Namespace"],
  ["both", "Both"],
  ["model", "GPU model"],
];
const LABEL = "label:";

export async function load({ params: { at, since, until, by = "queue", queue, namespace } }) {
  const usage = await get("usage", { since, until: until ?? at, by, queue, namespace });
  return { ...usage, at: until ? undefined : usage.until };
}

export function render({ since, until, groups, total, notes }, { params }) {
  const by = params.by ?? "queue";
  const resources = interesting(total.used);
  const resource = params.resource ?? resources[0] ?? "cpu";
  const of = (group, part) => group[part][resource] ?? 0;
  // Whole GPUs, shared cards and devices are each a resource, and their sum is what is billed.
  const mixed = total.gpuHours > (total.used[resources[0]] ?? 0) + 0.005;
  const used = groups.filter((group) => of(group, "used") || (mixed && group.gpuHours));
  // A tree keeps its order.
  const shown =
    by === "queue" && used.some((group) => group.depth)
      ? used
      : used.toSorted((one, other) => of(other, "used") - of(one, "used"));
  const longest = shown.reduce((most, group) => Math.max(most, of(group, "used")), 0);
  const hours = (heading, part) => [heading, (group) => amount(resource, of(group, part), 2), `number.${part}`];
  const bar = (group) =>
    meter(longest, [
      ["used", of(group, "used") - of(group, "borrowed")],
      ["borrowed", of(group, "borrowed")],
    ]);
  const label =
    by
      .split(",")
      .find((each) => each.startsWith(LABEL))
      ?.slice(LABEL.length) ?? "";
  return [
    h(
      "div.controls",
      h("h1", `${resourceName(resource)}-hours`),
      h("span.quiet", `from ${instant(since)} to ${instant(until, since)}`),
      resourceTabs(resource, resources),
    ),
    h(
      "div.controls.filters",
      periodFields(),
      field("namespace", "Namespace", { placeholder: "any" }),
      field("queue", "Queue", { placeholder: "any" }),
      field("by", "By pod label", {
        value: label,
        placeholder: "none",
        read: (key) => key.trim() && LABEL + key.trim(),
      }),
      tabs("by", by, GROUPINGS),
    ),
    h(
      "div",
      notes.map((note) => h("p.notice", note)),
    ),
    table(
      shown,
      [
        ...nameColumns(by, label),
        [legend("used", "borrowed"), (group) => group !== total && bar(group), "gauge"],
        hours("Used", "used"),
        ["Of all", (group) => percent(of(group, "used") / of(total, "used")), "number"],
        hours("Borrowed", "borrowed"),
        hours("Lost to eviction", "lost"),
        ["All kinds of GPU", (group) => mixed && number(group.gpuHours), "number"],
      ],
      total,
    ) || empty("Nothing ran in this period."),
  ];
}

function nameColumns(by, label) {
  const queue = (group) =>
    h(
      `div.${group.depth ? "child" : ""}`,
      { style: { "margin-left": `${group.depth}rem` } },
      link(`queue/${group.queue}`),
    );
  const columns = [
    ["queue", "Queue", queue],
    ["namespace", "Namespace", ({ namespace }) => h("a", { href: href("jobs", { namespace }) }, namespace)],
    ["model", "GPU model", (group) => group.model],
    ["label", label, (group) => group.label],
  ];
  const chosen = by
    .replace("both", "queue,namespace")
    .split(",")
    .map((each) => each.split(":")[0].trim());
  const cell = (name, content) => (group) => (group[name] ? content(group) : h("span.quiet", "none"));
  return columns
    .filter(([name]) => chosen.includes(name))
    .map(([name, heading, content]) => [heading, cell(name, content), "name"]);
}
