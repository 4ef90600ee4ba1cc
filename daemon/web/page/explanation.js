// One job, pod, claim, queue or node: the verdict, then the evidence, beside its timeline.

import { get } from "./api.js";
import { h } from "./dom.js";
import { evidence } from "./evidence.js";
import { amount, amounts, duration, instant, number, resourceName } from "./format.js";
import { badge, link, more, prose, section, table, tone } from "./parts.js";
import { href } from "./route.js";
import { timeline } from "./timeline.js";

export function load({ path, params: { at, uid } }) {
  return get("explain", { subject: path, at, uid });
}

export function render(answer) {
  return [
    verdict(answer),
    h(
      "div.columns",
      h("div", evidence(answer), section("Pods", pods(answer))),
      h("div", section("Timeline", timeline(answer)), section("Others of this name", namesakes(answer))),
    ),
  ];
}

function verdict(answer) {
  const [kind, ...name] = answer.subject.split("/");
  const shown = facts(answer).filter(Boolean);
  return h(
    `div.verdict.${tone(answer.state)}`,
    h("h1", h("span.quiet", kind), h("span", name.join("/")), badge(answer.state)),
    h("p.reason", prose(answer.reason, answer.at)),
    answer.notes.map((note) => h("p", prose(note, answer.at))),
    shown.length && h("dl.facts", shown.map(([term, value]) => h("div", h("dt", term), h("dd", value)))),
  );
}

function facts({ subject, job, wait, setAside, placement, at }) {
  const start = setAside.find((room) => room.subject === job?.subject)?.expectedStart;
  const waiting = job?.subject === subject && job.state === "running" ? "Rest waiting" : "Waiting";
  return [
    wait ? [waiting, duration(wait.seconds)] : job?.started && ["Waited", duration(job.waited)],
    wait?.lack && [`Short of ${resourceName(wait.lack.resource)}`, lack(wait.lack)],
    wait?.need > 1 && ["Gang", `${number(wait.fit)} of ${number(wait.need)} pods`],
    wait?.place && ["In line", `${number(wait.place)} of ${number(wait.lineLength)}`],
    wait?.closestDomain && ["Closest domain", wait.closestDomain],
    start && ["Expected start", instant(start, at)],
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
