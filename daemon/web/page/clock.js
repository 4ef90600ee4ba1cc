// The slider over the log's time, and the field to type a time in.

import { byId } from "./dom.js";
import { instant } from "./format.js";
import { adjust, current, go, isAbsolute, stamp, typedTime } from "./route.js";

const MOST_STEPS = 1000;
// Browsers refuse a page that changes its address too often.
const SLIDING_PAUSE = 120;

const [form, slider, text, latest] = ["", "-slider", "-text", "-latest"].map((id) => byId(`clock${id}`));
let scale = null;
let sliding = null;
/** The address that the slider last set. However far it then slides, Back undoes it in one step. */
let slidTo = null;
/** The day of the time that is shown, which a time of day is taken to be on. */
let day = "";

/** `shown` is the time of the answer on the page, if there is one. */
export function showClock(log, shown) {
  form.hidden = !log;
  if (!log || sliding || slider.matches(":active")) return;
  const { at } = current().params;
  // Without an answer, as before a job was created, the slider must stay where it was put.
  const time = shown ?? (isAbsolute(at) ? at : log.end);
  scale = scaleOf(log);
  day = time.slice(0, 10);
  slider.max = scale.steps;
  slider.value = at ? Math.round((Date.parse(time) - scale.start) / scale.step) : scale.steps;
  slider.ariaValueText = instant(time);
  if (document.activeElement !== text) text.value = shown || !at || time === at ? instant(time) : at;
  byId("clock-start").textContent = instant(log.start, log.end);
  latest.ariaPressed = String(!at);
  form.classList.toggle("past", Boolean(at));
}

/** Steps are whole seconds. */
function scaleOf(log) {
  const start = Date.parse(log.start);
  const span = Math.max(Date.parse(log.end) - start, 1);
  const step = 1000 * Math.ceil(span / MOST_STEPS / 1000);
  return { start, end: start + span, step, steps: Math.ceil(span / step) };
}

function sliderTime() {
  return new Date(Math.min(scale.start + slider.valueAsNumber * scale.step, scale.end));
}

slider.addEventListener("input", () => {
  text.value = instant(sliderTime());
  sliding ??= setTimeout(() => {
    sliding = null;
    const atEnd = slider.valueAsNumber === scale.steps;
    (location.hash === slidTo ? adjust : go)({ at: atEnd ? "" : stamp(sliderTime()) });
    slidTo = location.hash;
  }, SLIDING_PAUSE);
});

form.addEventListener("submit", (event) => {
  event.preventDefault();
  go({ at: typedTime(text.value).replace(/^\d\d:\d\d(:\d\d)?$/, `${day}T$&`) });
  slider.focus();
});

latest.addEventListener("click", () => go({ at: "" }));
