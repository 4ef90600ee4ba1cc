// One job, pod, claim, queue or node: the verdict, then the evidence, beside its timeline.

import { get } from "./api.js";
import { attempts, expectedStart } from "./attempts.js";
import { h } from "./dom.js";
import { evidence } from "./evidence.js";
import { amount, amounts, duration, instant, number, resourceName } from "./format.js";
import { badge, link, more, prose, resourceTabs, section, table, tone } from "./parts.js";
import { href } from "./route.js";
import { timeline } from "./timeline.js";
import { backlogChart, chartNotice, evictionChart, loadTrends, spanTabs, useChart } from "./trends.js";

export async function load({ path, params: { at, uid, all, node, span } }, { log, quick }) {
  const answer = await get("explain", { subject: path, at, uid, all, node, forecast: String(!quick) });
  const [kind, name] = answer.subject.split("/");
  const trends = kind === "queue" && (await loadTrends(span, answer.at, log, name));
  return { ...answer, trends, partial: trends ? trends.indexed < 1 : quick && answer.job?.state === "waiting" };
}

export function render(answer, { params }) {
  return [
    verdict(answer),
    h(
      "div.columns",
      h(
        "div",
        h("div", answer.trends && overTime(answer, params)),
        h("div", section("Attempts", attempts(answer))),
        evidence(answer),
        section("Pods", pods(answer)),
      ),
      h("div", section("Timeline", timeline(answer)), section("Others of this name", namesakes(answer))),
    ),
  ];
}

function overTime({ trends, at }, params) {
  const resources = trends.resources.map(({ resource }) => resource);
  const resource = resources.includes(params.resource) ? params.resource : resources[0];
  return h(
    "section",
    h("div.controls", h("h2", "Over time"), resourceTabs(resource, resources), spanTabs(trends)),
    h(
      "div.panel",
      chartNotice(trends),
      useChart(trends, at, resource, "deserved"),
      backlogChart(trends, at),
      trends.evictions.some(Boolean) && evictionChart(trends, at),
    ),
  );
}

function verdict(answer) {
  const [kind, ...name] = answer.subject.split("/");
  const shown = facts(answer).filter(Boolean);
  return h(
    `div.verdict.${tone(answer.state)}`,
    h("h1", h("span.quiet", kind), h("span", name.join("/")), badge(answer.state)),
    h("p.reason", prose(answer.reason, answer.at)),
    answer.notes.map((note) => h("p", prose(note, answer.at))),
    shown.length &&
      h(
        "dl.facts",
        shown.map(([term, value]) => h("div", h("dt", term), h("dd", value))),
      ),
  );
}

function facts(answer) {
  const { subject, job, wait, placement, at } = answer;
  const start = expectedStart(answer);
  const waiting = job?.subject === subject && job.state === "running" ? "Rest waiting" : "Waiting";
  return [
    wait ? [waiting, duration(wait.seconds)] : job?.started && ["Waited", duration(job.totalWaited)],
    job?.ran && ["Ran", duration(job.ran)],
    job?.ended && ["Ended", instant(job.ended, at)],
    job?.attempts > 1 && ["Attempts", number(job.attempts)],
    wait?.lack && [`Short of ${resourceName(wait.lack.resource)}`, lack(wait.lack)],
    wait?.need > 1 && ["Gang", `${number(wait.fit)} of ${number(wait.need)} pods`],
    wait?.place && ["In line", `${number(wait.place)} of ${number(wait.lineLength)}`],
    wait?.nearest && ["Nearest miss", link(`node/${wait.nearest}`)],
    wait?.closestDomain && ["Closest domain", wait.closestDomain],
    start && [job.forecast?.outlook === "guessed" ? "Guessed start" : "Expected start", instant(start, at)],
    wait && ["More nodes", wait.moreNodesHelp ? "would help" : "would not help"],
    job && amounts(job.allocated) && ["Job holds", amounts(job.allocated)],
    job && job.subject !== subject && ["Job", link(job.subject, { uid: job.uid })],
    placement?.subject === subject && ["Node", link(`node/${placement.node}`)],
    job?.queue && ["Queue", link(`queue/${job.queue}`)],
    job?.owner && ["Owner", job.owner],
  ];
}

function lack({ resource, wanted, free }) {
  return `${amount(resource, wanted)} wanted, ${amount(resource, free)} free`;
}

function pods(answer) {
  const columns = [
    ["Pod", (pod) => link(pod.subject, { uid: pod.uid }), "name"],
    ["State", (pod) => badge(pod.state)],
    ["Node", (pod) => pod.node && link(`node/${pod.node}`), "name"],
  ];
  return [table(answer.pods, columns), answer.morePods && h("p", more(answer.morePods))];
}

function namesakes(answer) {
  const life = ({ uid, created, deleted }) => {
    const label = `${instant(created)} to ${deleted ? instant(deleted, created) : "the end"}`;
    return h("p", h("a", { href: href(answer.subject, { uid, at: deleted ?? "" }) }, label));
  };
  return answer.namesakes.map(life);
}
