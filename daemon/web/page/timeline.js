// What happened to one subject, in order, with the time between.

import { h } from "./dom.js";
import { counted, duration, instant, secondsBetween } from "./format.js";
import { along, prose, timeLink, tone } from "./parts.js";

export function timeline({ timeline: moments, earlierMoments, at }) {
  if (!moments.length) return null;
  return [
    strip(moments, at),
    earlierMoments && h("p.quiet", `${counted(earlierMoments, "earlier moment")}; go back in time to see them.`),
    h("ol.timeline", moments.map((moment, index) => entry(moment, moments[index - 1], at))),
  ];
}

/** The moments to scale, each lasting until the next. */
function strip(moments, at) {
  const start = moments[0].at;
  const whole = secondsBetween(start, at);
  const stretch = (moment, index) => {
    const seconds = secondsBetween(moment.at, moments[index + 1]?.at ?? at);
    const style = { left: along(secondsBetween(start, moment.at), whole), width: along(seconds, whole) };
    return h(`span.${tone(moment.kind)}`, { style, title: `${moment.kind}, then ${duration(Math.max(seconds, 0))}` });
  };
  const axis = [instant(start, at), duration(Math.max(whole, 0)), instant(at, at)].map((label) => h("span", label));
  return whole > 0 && h("div", { ariaHidden: "true" }, h("div.strip", moments.map(stretch)), h("div.axis.quiet", axis));
}

function entry(moment, previous, at) {
  const gap = previous ? secondsBetween(previous.at, moment.at) : 0;
  return h(
    `li.${tone(moment.kind)}`,
    h("div", timeLink(moment.at, at), h("b", moment.kind), gap >= 1 && h("span.quiet", `+${duration(gap)}`)),
    moment.text !== moment.kind && h("p", prose(moment.text, at)),
  );
}
