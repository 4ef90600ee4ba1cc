// The map of nodes, by pool and rack. Each node is a bar with a cell for each of its GPUs.

import { get } from "./api.js";
import { h, refill } from "./dom.js";
import { amount, counted, percent, resourceName } from "./format.js";
import { along, empty, field, resourceTabs, tabs } from "./parts.js";
import { href } from "./route.js";

export const title = "Nodes";

const PARTS = {
  used: "used",
  draining: "draining",
  reserved: "reserved",
  offline: "free but closed",
  idle: "idle",
};
const SHOWN = {
  "": ["All", () => true],
  partial: ["Partly idle", (node) => node.idle > 0 && node.idle < node.total],
  idle: ["Wholly idle", (node) => node.idle === node.total],
  reserved: ["Reserved", (node) => node.reserved > 0],
  unavailable: ["Cordoned or not ready", (node) => node.state !== "ready"],
};
/** With more nodes than this, names give way to the picture. */
const MOST_NAMED = 400;
const MOST_CELLS = 16;
const HINT = "Point at a node, or reach the map with Tab and move with the arrow keys.";

/** The name of the node that the pointer or the keyboard was last on. */
let pointedAt;

export function load({ params: { at, resource, pool, rack } }) {
  return get("nodes", { at, resource, pool, rack });
}

export function render(map, { params }) {
  const { resource, nodes, labels } = map;
  const show = Object.hasOwn(SHOWN, params.show) ? params.show : "";
  const shown = nodes.filter(SHOWN[show][1]);
  const dense = shown.length > MOST_NAMED;
  const pointed = shown.find((node) => node.name === pointedAt);
  const whole = Map.groupBy(nodes, (node) => node.pool);
  const pools = [...Map.groupBy(shown, (node) => node.pool)];
  const others = map.without && `${counted(map.without, "other node")} ${map.without === 1 ? "has" : "have"} none`;
  return [
    h(
      "div.controls",
      h("h1", `${counted(nodes.length, "node")} with ${resourceName(resource)}`),
      h("span.quiet", others),
      resourceTabs(resource, map.resources),
    ),
    h(
      "div.controls.filters",
      field("pool", "Pool by label", { placeholder: map.poolLabel || "none", suggestions: labels }),
      field("rack", "Rack by label", { placeholder: map.rackLabel || "none", suggestions: labels }),
      tabs(
        "show",
        show,
        Object.entries(SHOWN).map(([name, [label]]) => [name, label]),
      ),
    ),
    h(
      "div.legend",
      Object.entries(PARTS).map(([part, label]) => h("span", h(`i.key.part.${part}`), label)),
      dense && h("span", h("i.key.not-ready"), "not ready"),
    ),
    shown.length
      ? h(
          `div.map.${dense ? "dense" : "roomy"}`,
          { onkeydown: move },
          pools.map(([name, members]) => pool(name, whole.get(name), members, resource)),
          h("p.readout", { ariaHidden: "true" }, pointed ? describe(pointed, resource) : HINT),
        )
      : empty("No such node at this time."),
  ];
}

/** The figures are those of the whole pool, whichever of its nodes are shown. */
function pool(name, all, shown, resource) {
  const sum = (part) => all.reduce((total, node) => total + node[part], 0);
  const taken = sum("used") + sum("draining");
  const summary = ` ${counted(all.length, "node")}, ${percent(taken / sum("total"))} of ${amount(resource, sum("total"))} used`;
  const racks = [...Map.groupBy(shown, (node) => node.rack)];
  const first = racks[0][1][0];
  const rack = ([rackName, members]) =>
    h(
      `div.rack.${rackName && "named-rack"}`,
      rackName && h("h3.quiet", rackName),
      h(
        "div.nodes",
        members.map((node) => tile(node, resource, node === first)),
      ),
    );
  return h(
    "section.pool.panel",
    h("h2", name || "No pool", h("span.quiet", summary)),
    h("p.quiet", fragmentation(all, resource)),
    h("div.racks", racks.map(rack)),
  );
}

/** How the idle amount is spread, which decides how large a pod can still start. */
function fragmentation(nodes, resource) {
  const total = (some) =>
    amount(
      resource,
      some.reduce((sum, node) => sum + node.idle, 0),
    );
  const [whole, partial] = [SHOWN.idle, SHOWN.partial].map(([, test]) => nodes.filter(test));
  const most = partial.reduce((largest, node) => Math.max(largest, node.idle), 0);
  const parts = [
    whole.length && `${total(whole)} on ${counted(whole.length, "empty node")}`,
    partial.length &&
      `${total(partial)} on ${counted(partial.length, "partly taken node")}${partial.length > 1 ? `, at most ${amount(resource, most)} on one` : ""}`,
  ].filter(Boolean);
  return parts.length ? `Idle: ${parts.join("; ")}.` : "Nothing is idle.";
}

function describe(node, resource) {
  const present = Object.keys(PARTS).filter((part) => node[part] > 0);
  const figures = present.map((part) => `${amount(resource, node[part])} ${PARTS[part]}`).join(", ");
  const state = node.state === "ready" ? "" : ` (${node.state.replace("-", " ")})`;
  const total = `${amount(resource, node.total)} ${resourceName(resource)}`;
  return `${node.name}${state}: of ${total}, ${figures}; ${counted(node.pods, "pod")}`;
}

/** Tab stops once in each pool. */
function tile(node, resource, stop) {
  const cells = Number.isInteger(node.total) && node.total <= MOST_CELLS ? node.total : 1;
  const piece = (part) =>
    part !== "idle" && node[part] && h(`i.part.${part}`, { style: { "flex-basis": along(node[part], node.total) } });
  const properties = { href: href(`node/${node.name}`), ariaLabel: describe(node, resource), tabIndex: stop ? 0 : -1 };
  return h(
    `a.node.${node.state}`,
    { ...properties, style: { "--cells": cells } },
    h("span.cells", Object.keys(PARTS).map(piece)),
    h("span.label", node.name),
  );
}

function tell({ target }) {
  const node = target.closest?.(".node");
  if (!node) return;
  pointedAt = node.textContent;
  refill(document.querySelector(".readout"), node.ariaLabel);
}

addEventListener("focusin", tell);
addEventListener("pointerover", tell);

function move(event) {
  const nodes = [...event.currentTarget.querySelectorAll(".node")];
  const place = nodes.indexOf(event.target);
  const steps = {
    ArrowLeft: () => nodes[place - 1],
    ArrowRight: () => nodes[place + 1],
    ArrowUp: () => nearestInNextRow(event.target, nodes.slice(0, place).reverse(), -1),
    ArrowDown: () => nearestInNextRow(event.target, nodes.slice(place + 1), +1),
    Home: () => nodes[0],
    End: () => nodes.at(-1),
  };
  if (!(event.key in steps) || event.altKey) return;
  event.preventDefault();
  steps[event.key]()?.focus();
}

/** The first node that stands in the same column, or else the first on any row in that direction. */
function nearestInNextRow(from, candidates, direction) {
  const own = from.getBoundingClientRect();
  const beyond = candidates.filter((node) => direction * (node.getBoundingClientRect().top - own.top) > 1);
  return beyond.find((node) => Math.abs(node.getBoundingClientRect().left - own.left) < own.width / 2) ?? beyond[0];
}
