// A job's attempts on one time line: how long each waited and ran, how it ended, and when the next should start.

import { h } from "./dom.js";
import { counted, duration, instant, number, secondsBetween } from "./format.js";
import { along, badge, nodeLinks, table, timeLink, tone } from "./parts.js";

const MARKS = { succeeded: "✓", failed: "!", evicted: "✕", interrupted: "↯", deleted: "■", "expected start": "◆" };

/** `expected` is the start that is forecast for the attempt that waits, if any. */
export function attempts({ attempts: all, at }, expected) {
  if (!all.length) return null;
  const start = all[0].queued;
  const end = expected && secondsBetween(at, expected) > 0 ? expected : (all.at(-1).ended ?? at);
  const whole = secondsBetween(start, end);
  const place = (time) => along(secondsBetween(start, time), whole);

  const stretch = (kind, from, to) => {
    const seconds = secondsBetween(from, to);
    const style = { left: place(from), width: along(seconds, whole) };
    return seconds > 0 && h(`i.stretch.${kind}`, { style, title: `${kind} ${duration(seconds)}` });
  };
  const lane = ({ queued, started, ended, outcome }) =>
    h(
      "div.lane",
      stretch("waiting", queued, started ?? ended ?? at),
      started && stretch("running", started, ended ?? at),
      ended && mark(outcome, { left: place(ended) }),
      !started &&
        !ended &&
        end === expected && [stretch("expected", at, end), mark("expected start", { left: "100%" })],
    );

  const axis = [instant(start, at), duration(whole), instant(end, at)].map((label) => h("span", label));
  const marks = new Set([
    ...all.filter(({ ended }) => ended).map(({ outcome }) => outcome),
    ...(end === expected ? ["expected start"] : []),
  ]);
  const picture = h(
    "div.panel",
    { ariaHidden: "true" },
    h(
      "div.attempts",
      all.map((attempt, index) => [h("span.quiet", number(index + 1)), lane(attempt)]),
      h("div.axis.quiet", axis),
    ),
    h(
      "div.legend",
      ["waiting", "running", ...(end === expected ? ["expected"] : [])].map((kind) =>
        h("span", h(`i.key.stretch.${kind}`), kind === "expected" ? "forecast" : kind),
      ),
      [...marks].map((outcome) => h("span", mark(outcome), outcome)),
    ),
  );
  return [whole > 0 && picture, attemptTable(all, at)];
}

function mark(outcome, style = {}) {
  return h(`span.mark.${tone(outcome)}`, { style, title: outcome }, MARKS[outcome] ?? "■");
}

function attemptTable(all, at) {
  const outcome = (attempt) => [
    badge(attempt.outcome),
    attempt.evictions && h("span.quiet", ` ${counted(attempt.evictions, "pod")}`),
  ];
  return table(all, [
    ["Attempt", (attempt) => number(all.indexOf(attempt) + 1), "number"],
    ["Outcome", outcome, "state"],
    ["Waited", ({ queued, started, ended }) => duration(secondsBetween(queued, started ?? ended ?? at)), "number"],
    ["Started", ({ started }) => started && timeLink(started, at), "number"],
    ["Ran", ({ started, ended }) => started && duration(secondsBetween(started, ended ?? at)), "number"],
    ["Ended", ({ ended }) => ended && timeLink(ended, at), "number"],
    ["Nodes", ({ nodes }) => nodeLinks(nodes)],
  ]);
}
