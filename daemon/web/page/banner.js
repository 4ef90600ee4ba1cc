// Who serves the page, and whether their log can be trusted.

import { byId, h, refill } from "./dom.js";
import { amount, counted, duration, instant, secondsBetween } from "./format.js";
import { badge } from "./parts.js";

const ROLES = {
  leader: "scheduling the cluster",
  standby: "following the leader's log",
  shadow: "watching only; nothing is written to the cluster",
};
const RECORDINGS = { simulated: "a simulation", shadow: "a shadow run", live: "a cluster" };

/** `log` is missing until it has been read, and `failure` is why it could not be this time. */
export function showBanner({ status, log, failure }) {
  const problems = [failure?.message, ...(status?.problems ?? []), ...(log?.warnings ?? [])].filter(Boolean);
  refill(
    byId("problems"),
    problems.map((problem) => h("p", problem)),
  );
  refill(byId("banner"), status && [role(status, log, failure), health(status, log, problems)]);
}

function role(status, log, failure) {
  if (failure?.status === 0) return badge("no answer");
  const what = ROLES[status.role] ?? (log && `from ${RECORDINGS[log.role]}`);
  return [badge(status.role), h("span.quiet.wide", what, log && silence(log))];
}

/** An idle cluster and a dead scheduler both write nothing. */
function silence({ liveness, end, lastEntry }) {
  const seconds = secondsBetween(lastEntry, end);
  return liveness === "unknown" && seconds >= 60 && `; no entry for ${duration(seconds)}`;
}

function health(status, log, problems) {
  if (problems.length) return h("span.health.bad", counted(problems.length, "problem"));
  if (!log) return h("span.health.plain", "reading the log");
  const facts = [status.log, counted(log.events, "event"), amount("storage", log.bytes), `epoch ${log.epoch}`];
  const title = `${facts.join(", ")}; last entry ${instant(log.lastEntry)} by ${log.writer}`;
  return h("span.health.good", { title }, "log healthy");
}
