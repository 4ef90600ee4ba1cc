// The queue tree, one resource at a time, and who waits in each queue.

import { get } from "./api.js";
import { h } from "./dom.js";
import { amount, amounts, counted, duration, interesting, number, resourceName } from "./format.js";
import { jobLink } from "./jobs.js";
import { along, badge, empty, legend, link, meter, resourceTabs, section, table } from "./parts.js";
import { href } from "./route.js";

export const title = "Queues";

const MOST_BARS = 8;

export function load({ params: { at } }) {
  return get("queues", { at, line: 5 });
}

export function render({ queues, total }, { params }) {
  const resources = interesting(total);
  const resource = params.resource ?? resources[0] ?? "cpu";
  const whole = total[resource] ?? 0;
  const bar = shareMeter(queues, resource, whole);
  return [
    h(
      "div.controls",
      h("h1", counted(queues.length, "queue")),
      h("span.quiet", `sharing ${amount(resource, whole)} ${resourceName(resource)}`),
      resourceTabs(resource, resources),
    ),
    table(queues, [
      ["Queue", indented, "name"],
      [legend("used", "borrowed", "deserved", "limit"), bar, "gauge"],
      ...amountColumns((queue) => [queue, resource]),
      ["Share", share, "number"],
      ["Running", (queue) => jobCount(queue, "running"), "number"],
      ["Waiting", (queue) => [jobCount(queue, "waiting"), waitingPods(queue)], "number"],
    ]) || empty("There is no queue at this time."),
    queues.map((queue) => section(["Waiting in ", link(queue.subject)], line(queue))),
  ];
}

/** The queues that use most of a resource, in little room. */
export function queueBars(queues, resource) {
  const of = (queue, field) => queue[field][resource] ?? 0;
  const parents = new Set(queues.map((queue) => queue.parent));
  const leaves = queues.filter(
    (queue) => !parents.has(queue.name) && (of(queue, "used") || of(queue, "deserved") || queue.waiting),
  );
  const shown = leaves.toSorted((one, other) => of(other, "used") - of(one, "used")).slice(0, MOST_BARS);
  const bar = shareMeter(shown, resource, 0);
  const figures = (queue) => [
    h("b", amount(resource, of(queue, "used"), 1)),
    of(queue, "deserved") && h("span.quiet", ` of ${amount(resource, of(queue, "deserved"), 1)}`),
  ];
  return (
    shown.length && [
      h(
        "div.bars",
        shown.map((queue) => [link(queue.subject), bar(queue), h("span", figures(queue))]),
      ),
      legend("used", "borrowed", "deserved"),
      leaves.length > shown.length && h("p", h("a", { href: href("queues") }, "All queues →")),
    ]
  );
}

/** A queue and its ancestors, in every resource that they use or want. */
export function queueChain(queues) {
  const rows = queues.flatMap((queue) => {
    const resources = interesting({ ...queue.used, ...queue.wanted, ...queue.promised });
    return (resources.length ? resources : ["cpu"]).map((resource, index) => ({ queue, resource, first: !index }));
  });
  const columns = [
    ["Queue", ({ queue, first }) => first && named(queue), "name"],
    ["Resource", ({ resource }) => resourceName(resource)],
    ...amountColumns(({ queue, resource }) => [queue, resource]),
  ];
  return [table(rows, columns), queues[0]?.share?.resource && h("p.quiet", `Its share is ${queues[0].share.text}.`)];
}

export function line(queue) {
  const rest = queue.line.length && queue.waiting > queue.line.length;
  return [
    table(queue.line, [
      ["Job", jobLink, "name"],
      ["In line", (job) => job.place, "number"],
      ["Waited", (job) => (job.state === "waiting" ? duration(job.waited) : badge(job.state)), "number"],
      ["Wants", (job) => amounts(job.wanted), "size"],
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
    column("Borrowed", "borrowed"),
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
  return h(`div.${queue.depth ? "child" : ""}`, { style: { "margin-left": `${queue.depth}rem` } }, named(queue));
}

function jobsOf(queue, state) {
  return href("jobs", { queue: queue.name, state });
}

function jobCount(queue, state) {
  return queue[state] ? h("a", { href: jobsOf(queue, state) }, number(queue[state])) : h("span.quiet", "0");
}

function waitingPods({ waitingPods: count }) {
  return count && h("p.quiet.small", counted(count, "pod"));
}

function share(queue) {
  const { value, resource, text } = queue.share ?? {};
  return resource && h("span", { title: text }, number(value), h("span.quiet", ` ${resourceName(resource)}`));
}

/** Gives a function that draws any of these queues, all to one scale. A limit of `whole` or more would dwarf the bars. */
function shareMeter(queues, resource, whole) {
  const gauge = (queue) => {
    const [used, borrowed, deserved, limit] = ["used", "borrowed", "deserved", "limit"].map(
      (field) => queue[field][resource] ?? 0,
    );
    return { used, borrowed, deserved, limit: limit < whole ? limit : 0 };
  };
  const longest = Math.max(...queues.map((queue) => Math.max(...Object.values(gauge(queue)))));
  const mark = (kind, value) => value > 0 && h(`i.${kind}`, { style: { left: along(value, longest) } });
  return (queue) => {
    const { used, borrowed, deserved, limit } = gauge(queue);
    return meter(
      longest,
      [
        ["used", used - borrowed],
        ["borrowed", borrowed],
      ],
      mark("deserved", deserved),
      mark("limit", limit),
    );
  };
}
