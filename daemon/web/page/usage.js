// Resource-hours from the log's start to the time shown.

import { get } from "./api.js";
import { h } from "./dom.js";
import { amount, byInterest, instant, resourceName } from "./format.js";
import { empty, link, meter, table, tabs } from "./parts.js";
import { href } from "./route.js";

export const title = "Usage";

export function load({ params: { at } }) {
  return get("usage", { until: at });
}

export function render({ since, until, rows }, { params }) {
  const resources = [...new Set(rows.map((row) => row.resource))].sort(byInterest);
  const resource = params.resource ?? resources[0] ?? "cpu";
  const shown = rows.filter((row) => row.resource === resource).sort((one, other) => other.used - one.used);
  const hours = (heading, field) => [heading, (row) => amount(resource, row[field], 2), `number.${field}`];
  const parts = (row) => [["used", row.used - row.borrowed], ["borrowed", row.borrowed]];
  return [
    h(
      "div.controls",
      h("h1", `${resourceName(resource)}-hours`),
      h("span.quiet", `from ${instant(since)} to ${instant(until, since)}`),
      tabs("resource", resource, resources.map((name) => [name, resourceName(name)])),
    ),
    table(shown, [
      ["Queue", (row) => row.queue && link(`queue/${row.queue}`), "name"],
      ["Namespace", ({ namespace }) => h("a", { href: href("jobs", { namespace }) }, namespace), "name"],
      ["", (row) => meter(shown[0].used, parts(row)), "gauge.wide"],
      hours("Used", "used"),
      hours("Borrowed", "borrowed"),
      hours("Lost to eviction", "lost"),
    ]) || empty("Nothing had run by this time."),
  ];
}
