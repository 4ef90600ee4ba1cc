// The first screen: how the cluster stands, what needs attention, and how it came to that.

import { get } from "./api.js";
import { h } from "./dom.js";
import { amount, counted, duration, number, percent, resourceName } from "./format.js";
import { prose, resourceTabs, section } from "./parts.js";
import { queueBars } from "./queues.js";
import { href } from "./route.js";
import { backlogChart, chartNotice, evictionChart, loadTrends, spanTabs, useChart } from "./trends.js";

export const title = "Overview";

const SIGNS = { fault: ["bad", "✕"], warning: ["wait", "!"] };
// Every node has cpu, so none is left off this map.
const UNAVAILABLE = ["Map", "nodes", { show: "unavailable", resource: "cpu" }];
/** Where to read on, for the kinds of alert that speak of many objects. */
const ONWARD = {
  "not-ready": UNAVAILABLE,
  cordoned: UNAVAILABLE,
  "long-wait": ["All waiting jobs", "jobs", { state: "waiting" }],
  evictions: ["Evicted jobs", "jobs", { evicted: "true" }],
  idle: ["Idle capacity", "idle"],
};

export async function load({ params: { at, span } }, { log }) {
  const overview = await get("overview", { at });
  const trends = await loadTrends(span, overview.at, log);
  return { ...overview, trends, partial: trends.indexed < 1 };
}

export function render(overview, { params }) {
  const { at, trends, resources } = overview;
  const shown = resources.find((each) => each.resource === params.resource) ?? resources[0];
  const resource = shown?.resource;
  return [
    h(
      "div.controls",
      h("h1", "Overview"),
      resourceTabs(
        resource,
        resources.map((each) => each.resource),
      ),
      spanTabs(trends),
    ),
    h("div.tiles", tiles(overview, shown)),
    h(
      "div.overview",
      h("div.panel.attention", h("h2", "Needs attention"), attention(overview)),
      h(
        "div.panel.charts",
        chartNotice(trends),
        useChart(trends, at, resource, "capacity"),
        backlogChart(trends, at),
        evictionChart(trends, at),
      ),
      h("div.panel.shares", section("Queues", resource && queueBars(overview.queues, resource))),
    ),
  ];
}

function tiles({ nodes, unavailableNodes, running, waiting, longestWait, queues, trends }, shown) {
  const parents = new Set(queues.map((queue) => queue.parent));
  const busyQueues = queues.filter((queue) => queue.running && !parents.has(queue.name)).length;
  const { resource, used, total } = shown ?? {};
  const of = (value) => amount(resource, value);
  const evictions = trends.evictions.reduce((sum, count) => sum + count, 0);
  const period = trends.span ? `in the ${trends.span} charted` : "in the whole log";
  const evicted = trends.span ? { since: trends.since, until: trends.until } : {};
  return [
    shown &&
      tile(href("idle"), `Use of ${resourceName(resource)}`, percent(used / total), `${of(used)} of ${of(total)}`),
    tile(href("jobs", { state: "running" }), "Running jobs", number(running), `in ${counted(busyQueues, "queue")}`),
    tile(
      href("jobs", { state: "waiting" }),
      "Waiting jobs",
      number(waiting),
      waiting ? `longest ${duration(longestWait)}` : "none waits",
    ),
    tile(href("jobs", { at: "", evicted: "true", ...evicted }), "Evicted pods", number(evictions), period),
    tile(
      href("nodes"),
      "Nodes open",
      number(nodes - unavailableNodes),
      unavailableNodes ? `${number(unavailableNodes)} cordoned or not ready` : "all of them",
    ),
  ];
}

function tile(address, label, figure, detail) {
  return h("a.tile.panel", { href: address }, h("span.quiet", label), h("b", figure), h("span.quiet", detail));
}

function attention({ alerts, at }) {
  const item = ({ kind, level, text }) => {
    const [tone, sign] = SIGNS[level];
    const [label, ...address] = ONWARD[kind] ?? [];
    const onward = label && [" ", h("a.onward", { href: href(...address) }, `${label} →`)];
    return h(`li.${tone}`, h("span.sign", { role: "img", ariaLabel: level }, sign), h("p", prose(text, at), onward));
  };
  return alerts.length ? h("ul", alerts.map(item)) : h("p.quiet", "Nothing at this time.");
}
