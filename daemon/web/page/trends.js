// The charts of the cluster, or of one queue, over a period.

import { get } from "./api.js";
import { chart } from "./chart.js";
import { h } from "./dom.js";
import { amount, countsBytes, duration, number, percent, resourceName } from "./format.js";
import { empty, tabs } from "./parts.js";
import { stamp } from "./route.js";

const SPANS = { "1h": 3600e3, "6h": 6 * 3600e3, "1d": 86400e3, "7d": 7 * 86400e3 };

/** Periods are counted back from the log's end, so a click within a chart does not shift it. */
export async function loadTrends(span, at, log, queue) {
  const [start, end] = [Date.parse(log.start), Math.max(Date.parse(log.end), Date.parse(at))];
  const spans = Object.keys(SPANS).filter((name) => SPANS[name] < end - start);
  if (!spans.includes(span)) return { ...(await get("trends", { queue })), spans, span: "" };
  const length = SPANS[span];
  const since = Math.max(start, end - length * (Math.floor((end - Date.parse(at)) / length) + 1));
  return { ...(await get("trends", { queue, since: stamp(since), until: stamp(since + length) })), spans, span };
}

export function spanTabs({ spans, span }) {
  return spans.length && tabs("span", span, [...spans.map((name) => [name, name]), ["", "Whole log"]]);
}

/** The first look at a long log takes several answers, and the charts fill in as they come. */
export function chartNotice({ indexed, edges }) {
  return h(
    "div",
    indexed < 1 && h("p.notice", `Still reading the log for the charts: ${percent(indexed)} so far.`),
    edges.length < 2 && empty("The log covers a single moment, so there is nothing to chart yet."),
  );
}

/** `bound` names what use is drawn against: `capacity` or `deserved`. */
export function useChart(trends, at, resource, bound) {
  const found = trends.resources.find((each) => each.resource === resource);
  const series = found && [
    { label: "used", values: found.used, colour: "used", look: "area" },
    found.available.some(Boolean) && { label: bound, values: found.available, colour: "text", look: "dashes" },
  ];
  const format = (value) => amount(resource, value, 1);
  const base = countsBytes(resource) ? 1024 : 1000;
  const title = `Use of ${resourceName(resource)} against ${bound === "deserved" ? "what it deserves" : bound}`;
  return found && figure(trends, at, title, "mean", { series: series.filter(Boolean), format, base, height: 190 });
}

export function backlogChart(trends, at) {
  const series = [
    { label: "jobs that wait, wholly or in part", values: trends.waiting, colour: "borrowed", look: "area" },
  ];
  return figure(trends, at, "Backlog", "mean", { series, format: (value) => number(value, 1), height: 125 });
}

export function evictionChart(trends, at) {
  const series = [{ label: "evicted", values: trends.evictions, colour: "bad", look: "area" }];
  return figure(trends, at, "Evicted pods", "count", { series, format: number, height: 105 });
}

function figure({ edges, step }, at, label, measure, spec) {
  const seconds = (time) => Date.parse(time) / 1000;
  const caption = h("figcaption", h("h2", label), h("span.quiet", `${measure} per ${duration(step)}`));
  return (
    edges.length > 1 && h("figure", caption, chart({ ...spec, label, edges: edges.map(seconds), at: seconds(at) }))
  );
}
