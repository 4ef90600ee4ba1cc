// The queue tree, one resource at a time, and who waits in each queue.

import { get } from "./api.js";
import { h } from "./dom.js";
import { amount, amounts, byInterest, counted, duration, number, resourceName } from "./format.js";
import { jobLink } from "./jobs.js";
import { along, badge, empty, link, meter, section, table, tabs } from "./parts.js";
import { href } from "./route.js";

export const title = "Queues";

export function load({ params: { at } }) {
  return get("queues", { at, line: 5 });
}

export function render({ queues, total }, { params }) {
  const resources = Object.keys(total).filter((name) => total[name]).sort(byInterest);
  const resource = params.resource ?? resources[0] ?? "cpu";
  const whole = total[resource] ?? 0;
  const gauges = new Map(queues.map((queue) => [queue, gaugeOf(queue, resource, whole)]));
  const longest = Math.max(...[...gauges.values()].flatMap(Object.values));
  return [
    h(
      "div.controls",
      h("h1", counted(queues.length, "queue")),
      h("span.quiet", `sharing ${amount(resource, whole)} ${resourceName(resource)}`),
      tabs("resource", resource, resources.map((name) => [name, resourceName(name)])),
    ),
    table(queues, [
      ["Queue", indented, "name"],
      [legend(), (queue) => shareMeter(queue, gauges.get(queue), longest), "gauge.wide"],
      ...amountColumns((queue) => [queue, resource]),
      ["Share", ({ share }) => share && h("span", { title: share.text }, number(share.value)), "number"],
      ["Running", (queue) => jobCount(queue, "running"), "number"],
      ["Waiting", (queue) => jobCount(queue, "waiting"), "number"],
    ]) || empty("There is no queue at this time."),
    queues.map((queue) => section(["Waiting in ", link(queue.subject)], line(queue))),
  ];
}

/** A queue and its ancestors, in every resource that they use or want. */
export function queueChain(queues) {
  const rows = queues.flatMap((queue) => {
    const names = Object.keys({ ...queue.used, ...queue.wanted, ...queue.promised });
    const resources = names.filter((name) => name !== "pods").sort(byInterest);
    return (resources.length ? resources : ["cpu"]).map((resource, index) => ({ queue, resource, first: !index }));
  });
  const columns = [
    ["Queue", ({ queue, first }) => first && named(queue), "name"],
    ["Resource", ({ resource }) => resourceName(resource)],
    ...amountColumns(({ queue, resource }) => [queue, resource]),
  ];
  return [table(rows, columns), queues[0]?.share && h("p.quiet", queues[0].share.text)];
}

export function line(queue) {
  const rest = queue.line.length && queue.waiting > queue.line.length;
  return [
    table(queue.line, [
      ["#", (job) => job.place, "number.place"],
      ["Job", jobLink, "name"],
      ["Waited", (job) => (job.state === "waiting" ? duration(job.waited) : badge(job.state)), "number.waited"],
      ["Wants", (job) => amounts(job.wanted), "size.wide"],
      ["Why", (job) => job.reason, "prose"],
    ]),
    rest && h("p", h("a", { href: jobsOf(queue, "waiting") }, `All ${number(queue.waiting)} waiting jobs →`)),
  ];
}

/** `of` gives a row's queue and resource. */
function amountColumns(of) {
  const column = (heading, field, absent) => {
    const content = (row) => {
      const [queue, resource] = of(row);
      const value = queue[field][resource];
      const given = field === "limit" ? value !== undefined : value;
      return given ? amount(resource, value) : absent && h("span.quiet", absent);
    };
    return [heading, content, `number.${field}`];
  };
  return [
    column("Guarantee", "guarantee", "–"),
    column("Deserved", "deserved", "–"),
    column("Used", "used", "0"),
    column("Limit", "limit", "–"),
    column("Promised", "promised"),
    column("Wanted", "wanted"),
  ];
}

function named(queue) {
  const state = queue.state !== "Open" && [" ", badge(queue.state)];
  return [link(queue.subject), state, queue.fault && h("p.fault", queue.fault)];
}

function indented(queue) {
  return h(`div.${queue.depth ? "child" : ""}`, { style: { marginLeft: `${queue.depth}rem` } }, named(queue));
}

function jobsOf(queue, state) {
  return href("jobs", { queue: queue.name, state });
}

function jobCount(queue, state) {
  return queue[state] ? h("a", { href: jobsOf(queue, state) }, number(queue[state])) : h("span.quiet", "0");
}

/** A limit of the whole cluster is not drawn, since it would dwarf every bar. */
function gaugeOf(queue, resource, whole) {
  const [used, deserved, limit] = ["used", "deserved", "limit"].map((field) => queue[field][resource] ?? 0);
  return { used, deserved, limit: limit < whole ? limit : 0 };
}

function shareMeter(queue, { used, deserved, limit }, whole) {
  const hasLender = queue.share && queue.name !== "root";
  const own = hasLender ? Math.min(used, deserved) : used;
  const mark = (kind, value) => value > 0 && h(`i.${kind}`, { style: { left: along(value, whole) } });
  const parts = [["used", own], ["borrowed", used - own]];
  return meter(whole, parts, mark("deserved", deserved), mark("limit", limit));
}

function legend() {
  const keys = ["used", "borrowed", "deserved", "limit"];
  return h("span.legend", keys.map((key) => h("span", h(`i.key.${key}`), key)));
}
