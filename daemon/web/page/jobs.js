// The list of jobs, a page at a time, and the other objects that a search finds.

import { get } from "./api.js";
import { h, visible } from "./dom.js";
import { amounts, counted, duration, instant, number, secondsBetween } from "./format.js";
import { badge, empty, field, link, menu, nodeLinks, periodFields, table, tabs } from "./parts.js";
import { href, hrefHere } from "./route.js";

export const title = "Jobs";

const PAGE = 50;
const STATES = [
  ["", "All"],
  ...["Waiting", "Running", "Finished", "Deleted"].map((each) => [each.toLowerCase(), each]),
];
const OUTCOMES = [["", "any"], ...["succeeded", "failed", "deleted"].map((each) => [each, each])];
const FILTERS = ["search", "queue", "namespace", "since", "until", "outcome", "evicted"];

export async function load({ params }, { quick }) {
  const { at, state, offset, search } = params;
  const filters = Object.fromEntries(FILTERS.map((name) => [name, params[name]]));
  const page = await get("jobs", { at, state, offset, limit: PAGE, forecast: String(!quick), ...filters });
  const found = search ? (await get("search", { text: search, at })).matches : [];
  return { ...page, found, partial: quick && page.jobs.some((job) => job.state === "waiting") };
}

export function render(page, { params }) {
  const others = page.found.filter(({ kind, exact }) => kind !== "job" || (exact && !page.total));
  const paged = page.total > page.jobs.length;
  return [
    h(
      "div.controls",
      h("h1", counted(page.total, `${params.state ?? ""} job`.trim())),
      params.search && h("span.quiet", `matching “${params.search}”`),
      tabs("state", params.state ?? "", STATES),
    ),
    filters(page, params),
    h(
      "p.named",
      others.length && [
        h("span.quiet", "Also found:"),
        others.map(({ subject }) => h("a", { href: href(subject) }, subject)),
      ],
    ),
    h("div", paged && pager(page, "top")),
    jobTable(page) || empty("No job matches at this time."),
    paged && pager(page, "bottom"),
  ];
}

export function jobLink(job) {
  const anchor = link(job.subject, { uid: job.uid });
  anchor.lastChild.replaceWith(h("span", job.name));
  return anchor;
}

function filters(page, params) {
  const cleared = Object.fromEntries([...FILTERS, "offset"].map((name) => [name, ""]));
  return h(
    "div.controls.filters",
    field("namespace", "Namespace", { placeholder: "any", suggestions: page.namespaces }),
    field("queue", "Queue", { placeholder: "any", suggestions: page.queues }),
    periodFields(),
    menu("outcome", "Outcome", OUTCOMES),
    menu("evicted", "Evicted", [
      ["", "or not"],
      ["true", "at least once"],
    ]),
    FILTERS.some((name) => params[name]) && h("a", { href: hrefHere(cleared) }, "Clear filters"),
  );
}

function jobTable({ jobs, at, partial }) {
  const open = (job) => job.state === "waiting" || job.state === "running";
  return table(jobs, [
    ["Job", jobLink, "name"],
    ["State", state, "state"],
    ["Queue", (job) => job.queue && link(`queue/${job.queue}`), "name"],
    ["In line", (job) => job.place && number(job.place), "number"],
    ["Waited", (job) => duration(job.state === "waiting" ? job.waited : job.totalWaited), "number"],
    ["Starts in", (job) => (partial ? job.state === "waiting" && h("span.quiet", "…") : startsIn(job, at)), "number"],
    ["Ran", (job) => job.ran && duration(job.ran), "number"],
    ["Ended", (job) => job.ended && instant(job.ended, at), "number"],
    [
      "Pods",
      (job) => (open(job) ? `${job.placed}/${Math.max(job.minMember, job.placed + job.pending)}` : job.pods),
      "number",
    ],
    ["Size", (job) => amounts(job.size), "size"],
    ["Why", why, "prose"],
  ]);
}

/** A tilde marks a guess, which rests on no declared or learned run time. */
function startsIn({ forecast }, at) {
  if (!forecast || forecast.outlook === "later") return null;
  const wait = forecast.start && duration(Math.max(secondsBetween(at, forecast.start), 0));
  return h("span", { title: visible(forecast.text) }, forecast.outlook === "guessed" && "~", wait || "never");
}

function state(job) {
  const evictions = job.evictions && h("p.fault.small", `${counted(job.evictions, "pod")} evicted`);
  return [badge((job.state === "finished" && job.outcome) || job.state), evictions];
}

function why({ reason, notReady }) {
  return [reason, notReady.length && h("p.fault", "Has pods on nodes that are not ready: ", nodeLinks(notReady))];
}

/** A new page is read from its top, so the keyboard goes on from the same link of the upper pager. */
function pager({ offset, total, jobs }, where) {
  const last = offset + jobs.length;
  const step = (name, label, to, possible) => {
    const onclick = () => document.querySelector(`.pager.top .${name}`).focus({ preventScroll: true });
    const properties = possible ? { href: hrefHere({ offset: to }), onclick } : { ariaDisabled: "true", tabIndex: -1 };
    return h(`a.${name}`, properties, label);
  };
  return h(
    `nav.pager.${where}`,
    { ariaLabel: "Pages" },
    step("previous", "← Previous", Math.max(Math.min(offset, total) - PAGE, 0), offset > 0),
    h("span.quiet", jobs.length && `${number(offset + 1)} to ${number(last)} of ${number(total)}`),
    step("next", "Next →", last, last < total),
  );
}
