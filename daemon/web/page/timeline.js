// What happened to one subject, in order, with the time between.

import { h } from "./dom.js";
import { counted, duration, instant, secondsBetween } from "./format.js";
import { along, more, prose, timeLink, tone } from "./parts.js";

export function timeline({ timeline: moments, earlierMoments, at }) {
  if (!moments.length) return null;
  return [
    strip(moments, at),
    earlierMoments && h("p", more(earlierMoments, `Show ${counted(earlierMoments, "earlier moment")}`)),
    h(
      "ol.timeline",
      moments.map((moment, index) => entry(moment, moments[index - 1], at)),
    ),
  ];
}

/** The moments to scale, from the first until the time shown. */
function strip(moments, at) {
  const start = moments[0].at;
  const whole = secondsBetween(start, at);
  if (whole <= 0) return null;
  const tick = (moment) => {
    const style = { left: along(secondsBetween(start, moment.at), whole) };
    return h(`i.${tone(moment.kind)}`, { style, title: `${instant(moment.at, at)} ${moment.kind}` });
  };
  const axis = [instant(start, at), `${duration(whole)} in all`, instant(at, at)].map((label) => h("span", label));
  return h("div", { ariaHidden: "true" }, h("div.meter.strip", moments.map(tick)), h("div.axis.quiet", axis));
}

function entry(moment, previous, at) {
  const gap = previous ? secondsBetween(previous.at, moment.at) : 0;
  const detail = moment.text === moment.kind ? "" : moment.text.replace(/^(created|waits): /, "");
  return h(
    `li.${tone(moment.kind)}`,
    h(
      "div",
      timeLink(moment.at, previous?.at ?? at),
      h("b", moment.kind),
      gap >= 1 && h("span.quiet", `+${duration(gap)}`),
    ),
    detail && h("p", prose(detail, at)),
  );
}
