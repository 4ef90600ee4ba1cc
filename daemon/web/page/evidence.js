// The parts of an explanation that back its verdict. Each shows only where it applies.

import { h } from "./dom.js";
import { amount, amounts, instant, number } from "./format.js";
import { idleResources } from "./idle.js";
import { badge, field, link, more, nodeLinks, prose, section, table, timeLink } from "./parts.js";
import { line, queueChain } from "./queues.js";
import { current } from "./route.js";

const MOST_SUGGESTIONS = 20;

export function evidence(answer) {
  const { at, queues } = answer;
  return [
    section("Eviction", answer.eviction && eviction(answer.eviction, at)),
    section("Reverted bind", answer.revert && revert(answer.revert, at)),
    section(
      "Reserved resources",
      answer.setAside.map((room) => setAside(room, at)),
    ),
    section("Why nodes refuse", nodeGroups(answer.nodes)),
    section("Why not on a particular node?", (answer.wait || answer.fit) && oneNode(answer)),
    section("Jobs that it refuses", refusedJobs(answer.refuses)),
    section("Why nothing is evicted", answer.noEviction.map(noEviction)),
    section("Who holds the resources", holders(answer.holders, at), answer.moreHolders && h("p", more(answer.moreHolders))),
    idleResources(answer.resources),
    section(queues.length > 1 ? "Queue and ancestors" : "Queue", queueChain(queues)),
    section("Waiting jobs", queues[0]?.subject === answer.subject && line(queues[0])),
    section("Placement", answer.placement && placement(answer.placement, at)),
  ];
}

/** A finding in words, and beneath it `[label, content]` for whatever it names that can be followed. */
function finding(text, ...named) {
  const present = named.filter(([, content]) => [content].flat().some(Boolean));
  const items = present.map(([label, content]) => h("span", h("span.quiet", `${label} `), content));
  return [h("p", text), h("p.named", items)];
}

function eviction({ text, at, node, forQueue }, now) {
  return finding(
    prose(text, now),
    ["at", timeLink(at, now)],
    ["node", node && link(`node/${node}`, { at })],
    ["for queue", forQueue && link(`queue/${forQueue}`)],
  );
}

function revert({ text, at, node }, now) {
  return finding(prose(text, now), ["at", timeLink(at, now)], ["node", link(`node/${node}`, { at })]);
}

function setAside({ text, since, nodes }, now) {
  return finding(prose(text, now), ["since", timeLink(since, now)], ["on", nodeLinks(nodes)]);
}

function nodeGroups(groups) {
  const cause = ({ refuses, phrase, numbers, nearest }) => [
    refuses ? phrase : h("span.fits", phrase),
    numbers && h("p.quiet", nearest && `${nearest}: `, numbers),
  ];
  return table(groups, [
    ["Nodes", (group) => number(group.count), "number.used"],
    ["Cause", cause],
    ["Nearest first", (group) => nodeLinks(group.examples, group.count)],
  ]);
}

function oneNode({ fit, nodes }) {
  const suggestions = nodes.flatMap((group) => group.examples.slice(0, MOST_SUGGESTIONS));
  const refusal = ({ phrase, numbers }) => h("li", `It ${phrase}`, numbers && h("span.quiet", ` (${numbers})`));
  const refused = fit?.refusals.length && [
    h("p", link(`node/${fit.node}`), " refuses it:"),
    h("ul", fit.refusals.map(refusal)),
  ];
  return [
    h("div.controls.filters", field("node", "Node", { placeholder: "its name", suggestions })),
    fit && h("div.fit", refused || h("p", prose(fit.text))),
  ];
}

function refusedJobs(groups) {
  const node = current().path.split("/").at(-1);
  const named = ({ jobs, count }) => [
    jobs.map((job, index) => [index && ", ", link(job, { node })]),
    " ",
    more(count - jobs.length),
  ];
  return table(groups, [
    ["Jobs", (group) => number(group.count), "number.used"],
    ["Cause", ({ phrase, numbers }) => [`The node ${phrase}`, numbers && h("p.quiet", numbers)]],
    ["Which", named],
  ]);
}

function noEviction({ action, why }) {
  return h("p", action && h("b", `${action}: `), prose(why));
}

function holders(rows, now) {
  return table(rows, [
    ["Holder", (holder) => link(holder.subject), "name"],
    ["How", (holder) => badge(holder.how)],
    ["Queue", (holder) => holder.queue && link(`queue/${holder.queue}`), "name"],
    ["Holds", (holder) => amounts(holder.amounts), "size"],
    ["Nodes", (holder) => nodeLinks(holder.nodes)],
    ["Ends", (holder) => holder.ends && instant(holder.ends, now), "number"],
  ]);
}

function placement({ text, node, runnerUp, scores, nodeFills, runnerUpFills }, now) {
  const columns = [
    ["Score", (score) => score.name],
    [link(`node/${node}`), (score) => number(score.node), "number.used"],
    [runnerUp && link(`node/${runnerUp}`), (score) => score.runnerUp !== null && number(score.runnerUp), "number"],
  ];
  return [h("p", prose(text, now)), table(scores, columns), fills(node, nodeFills, runnerUp, runnerUpFills)];
}

function fills(node, own, runnerUp, rival) {
  const usedOfTotal = (among) => (resource) => {
    const fill = among.find((each) => each.resource === resource);
    return fill && `${amount(resource, fill.used)} of ${amount(resource, fill.total)}`;
  };
  const resources = [...new Set([...own, ...rival].map((fill) => fill.resource))];
  return table(resources, [
    ["In use with the pod", (resource) => resource],
    [link(`node/${node}`), usedOfTotal(own), "number.used"],
    [runnerUp && link(`node/${runnerUp}`), usedOfTotal(rival), "number"],
  ]);
}
