// A job's attempts on one time line: how long each waited and ran, how it ended, and what is forecast for the last.

import { h } from "./dom.js";
import { counted, duration, instant, number, secondsBetween } from "./format.js";
import { along, badge, link, nodeLinks, prose, table, timeLink, tone } from "./parts.js";
import { stamp } from "./route.js";

const MARKS = { succeeded: "✓", failed: "!", evicted: "✕", interrupted: "↯", deleted: "■" };
const STRETCHES = {
  waiting: "waiting",
  running: "running",
  "will-wait": "expected wait",
  "will-run": "expected run",
  "may-start": "likely start",
};

/** The forecast, or else the start that the job's reservation gives. */
export function expectedStart({ job, setAside }) {
  return job?.forecast ? job.forecast.start : setAside.find((room) => room.subject === job?.subject)?.expectedStart;
}

export function attempts(answer) {
  const { attempts: all, at, job, runTime } = answer;
  const foretold = [job?.forecast, runTime].filter(Boolean).map(({ text }) => h("p", prose(text, at)));
  // The verdict says all that there is to say of a single attempt.
  return all.length && [h("div", picture(answer), foretold), all.length > 1 && attemptTable(all, at)];
}

function picture(answer) {
  const { attempts: all, at } = answer;
  const lanes = all.map((attempt) =>
    stretchesOf(attempt, answer).filter(({ from, to }) => secondsBetween(from, to) > 0),
  );
  const stretches = lanes.flat();
  if (!stretches.length) return null;
  const [start, end] = [all[0].queued, stamp(Math.max(...stretches.map(({ to }) => Date.parse(to))))];
  const whole = secondsBetween(start, end);
  const place = (time) => along(secondsBetween(start, time), whole);

  const draw = ({ kind, from, to }) => {
    const style = { left: place(from), width: along(secondsBetween(from, to), whole) };
    return h(`i.stretch.${kind}`, { style, title: `${STRETCHES[kind]}, ${instant(from, at)} to ${instant(to, at)}` });
  };
  const lane = ({ ended, outcome }, index) => [
    h("span.quiet", number(index + 1)),
    h("div.lane", lanes[index].map(draw), ended && mark(outcome, { left: place(ended) })),
  ];
  const axis = [instant(start, at), `${duration(whole)} in all`, instant(end, at)].map((label) => h("span", label));
  const kinds = [...new Set(stretches.map(({ kind }) => kind))];
  const outcomes = [...new Set(all.filter(({ ended }) => ended).map(({ outcome }) => outcome))];
  return h(
    "div.panel",
    { ariaHidden: "true" },
    h("div.attempts", all.map(lane), h("div.axis.quiet", axis)),
    h(
      "div.legend",
      kinds.map((kind) => h("span", h(`i.key.stretch.${kind}`), STRETCHES[kind])),
      outcomes.map((outcome) => h("span", mark(outcome), outcome)),
    ),
  );
}

function stretchesOf({ queued, started, ended }, answer) {
  const { at, job, runTime } = answer;
  const after = (time, seconds) => stamp(Date.parse(time) + 1000 * seconds);
  const start = !started && !ended && expectedStart(answer);
  return [
    { kind: "waiting", from: queued, to: started ?? ended ?? at },
    started && { kind: "running", from: started, to: ended ?? at },
    started && !ended && runTime?.remaining && { kind: "will-run", from: at, to: after(at, runTime.remaining) },
    start && { kind: "will-wait", from: at, to: start },
    start && runTime && { kind: "will-run", from: start, to: after(start, runTime.seconds) },
    start && job.forecast?.latest && { kind: "may-start", from: start, to: job.forecast.latest },
  ].filter(Boolean);
}

function mark(outcome, style = {}) {
  return h(`span.mark.${tone(outcome)}`, { style, title: outcome }, MARKS[outcome] ?? "■");
}

function attemptTable(all, at) {
  const outcome = (attempt) => [
    badge(attempt.outcome),
    attempt.evictions && h("span.quiet", ` ${counted(attempt.evictions, "pod")}`),
  ];
  const where = ({ nodes }) =>
    nodes.length > 1
      ? h("details", h("summary", counted(nodes.length, "node")), nodeLinks(nodes))
      : nodes.map((node) => link(`node/${node}`));
  return table(all, [
    ["#", (attempt) => number(all.indexOf(attempt) + 1), "number"],
    ["Outcome", outcome, "state"],
    ["Waited", ({ queued, started, ended }) => duration(secondsBetween(queued, started ?? ended ?? at)), "number"],
    ["Started", ({ started }) => started && timeLink(started, at), "number"],
    ["Ran", ({ started, ended }) => started && duration(secondsBetween(started, ended ?? at)), "number"],
    ["Ended", ({ started, ended }) => ended && timeLink(ended, started ?? at), "number"],
    ["On", where],
  ]);
}
