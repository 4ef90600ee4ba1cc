// The list of jobs, a page at a time.

import { get } from "./api.js";
import { h } from "./dom.js";
import { amounts, counted, duration, number } from "./format.js";
import { badge, empty, link, table, tabs } from "./parts.js";
import { hrefHere } from "./route.js";

export const title = "Jobs";

const PAGE = 50;
const STATES = [["", "All"], ...["Waiting", "Running", "Finished", "Deleted"].map((each) => [each.toLowerCase(), each])];
const FILTERS = ["search", "queue", "namespace"];

export function load({ params: { at, search, queue, namespace, state, offset } }) {
  return get("jobs", { at, search, queue, namespace, state, offset, limit: PAGE });
}

export function render(page, { params }) {
  const filters = FILTERS.filter((name) => params[name]).map((name) => filter(name, params[name]));
  return [
    h(
      "div.controls",
      h("h1", counted(page.total, `${params.state ?? ""} job`.trim())),
      filters,
      tabs("state", params.state ?? "", STATES),
    ),
    jobTable(page.jobs) || empty("No job matches at this time."),
    page.total > page.jobs.length && pager(page),
  ];
}

export function jobLink(job) {
  const anchor = link(job.subject, { uid: job.uid });
  anchor.lastChild.replaceWith(h("span", job.name));
  return anchor;
}

function jobTable(jobs) {
  return table(jobs, [
    ["Job", jobLink, "name"],
    ["State", (job) => badge(job.state)],
    ["Queue", (job) => job.queue && link(`queue/${job.queue}`), "name.wide"],
    ["Waited", (job) => duration(job.waited), "number.waited"],
    ["Placed", (job) => `${job.placed}/${Math.max(job.minMember, job.placed + job.pending)}`, "number.wide"],
    ["Size", (job) => amounts(job.state === "waiting" ? job.wanted : job.allocated), "size.wide"],
    ["Why", (job) => job.reason, "prose"],
  ]);
}

function filter(name, value) {
  const properties = { href: hrefHere({ [name]: "", offset: "" }), title: "Remove this filter" };
  return h("a.filter", properties, `${name}: ${value} ×`);
}

function pager({ offset, total, jobs }) {
  const step = (label, to) => h("a", { href: hrefHere({ offset: to }) }, label);
  const last = offset + jobs.length;
  return h(
    "nav.pager",
    { ariaLabel: "Pages" },
    offset > 0 && step("← Previous", Math.max(Math.min(offset, total) - PAGE, 0)),
    jobs.length && h("span.quiet", `${number(offset + 1)} to ${number(last)} of ${number(total)}`),
    last < total && step("Next →", last),
  );
}
