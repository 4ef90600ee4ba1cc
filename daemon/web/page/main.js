// Keeps the page in step with its address and with the log.

import { abandon, get } from "./api.js";
import { showBanner } from "./banner.js";
import { showClock } from "./clock.js";
import { byId, fill, h, refill, visible } from "./dom.js";
import * as explanation from "./explanation.js";
import * as idle from "./idle.js";
import * as jobs from "./jobs.js";
import * as nodes from "./nodes.js";
import * as overview from "./overview.js";
import { choices } from "./parts.js";
import { takePlace } from "./place.js";
import * as queues from "./queues.js";
import { adjust, current, href, isAbsolute, stamp } from "./route.js";
import { showSearch } from "./search.js";
import { tokenForm, trouble } from "./trouble.js";
import * as usage from "./usage.js";

// A view exports `load(route, { log, quick })`, `render(answer, route)` and, to be in the menu, `title`.
// The first load of an address is `quick`. An answer that is `partial` is asked for again shortly.
const VIEWS = new Map(Object.entries({ overview, jobs, queues, nodes, idle, usage }));
const REFRESH_EVERY = 5000;
// An open page rests this many times as long as its last refresh took, to spare a large cluster's daemon.
const REST = 4;
const LONGEST_REST = 30000;
// Long enough that typing and sliding never wait behind the slow part of an answer.
const BEFORE_THE_REST = 500;
// The status needs no query, so a server that takes this long over it is stuck.
const STATUS_PATIENCE = 5000;

const state = { status: null, log: null, failure: null };
/** What is on the page. `logEnd` is where the log ended when it was asked for. */
let shown = {};
let busy = false;
let timer;

/** One query at a time: whatever changes meanwhile is asked for afterwards, once. */
async function update() {
  showAddress();
  if (busy) return;
  busy = true;
  clearTimeout(timer);
  const watchdog = setInterval(checkServer, REFRESH_EVERY);
  let address, began;
  while (address !== location.hash) {
    [address, began] = [location.hash, performance.now()];
    await updateOnce(address, current());
  }
  clearInterval(watchdog);
  busy = false;
  document.body.ariaBusy = "false";
  const rest = shown.retry || state.failure ? 0 : Math.min(REST * (performance.now() - began), LONGEST_REST);
  const pause = shown.partial && !state.failure ? BEFORE_THE_REST : Math.max(REFRESH_EVERY, rest);
  if (!shown.locked && !document.hidden) timer = setTimeout(update, pause);
}

/** What needs no answer follows the address at once. */
function showAddress() {
  const { path } = current();
  refill(byId("nav"), choices([...VIEWS].map(([name, view]) => [view.title, href(name), name === path])));
  document.body.ariaBusy = String(location.hash !== shown.address);
  if (!shown.path && !shown.locked)
    fill(byId("view"), h("p.empty", "Reading the log. A large one takes a while at first."));
}

/** Tells a slow query from a server that has stopped. */
function checkServer() {
  get("status", {}, STATUS_PATIENCE).catch((failure) => failure.status === 0 && abandon());
}

async function updateOnce(address, route) {
  await readState();
  if (state.failure?.status === 401) return askForToken();
  // The frame takes its room before a first view is scrolled to its place.
  if (!shown.path) showFrame(address);
  const stale = !route.params.at && state.log?.end !== shown.logEnd;
  if (address !== shown.address || shown.retry || shown.partial || stale) await show(address, route);
  showFrame(address);
}

function showFrame(address) {
  showBanner(state);
  if (address === location.hash) showClock(state.log, shown.at);
}

async function readState() {
  try {
    state.status = await get("status", {}, STATUS_PATIENCE);
    if (!state.log) showBanner(state);
    state.log = await get("log");
    state.failure = null;
  } catch (failure) {
    state.failure = failure;
  }
}

async function show(address, route) {
  const view = VIEWS.get(route.path) ?? explanation;
  const next = { address, path: route.path, offset: route.params.offset, logEnd: state.log?.end };
  let answer, content;
  try {
    if (state.failure) throw state.failure;
    answer = await view.load(route, { log: state.log, quick: address !== shown.address });
    next.at = answer.at;
    next.partial = answer.partial;
    content = view.render(answer, route);
  } catch (error) {
    // The last answer is better than none, and the banner says why it is not fresh.
    if (error.passing && address === shown.address) {
      state.failure = error;
      return;
    }
    next.retry = error.passing || error === state.failure;
    content = trouble(error);
  }
  if (route.path !== current().path) return;
  if (route.path === shown.path) refill(byId("view"), content);
  else arrive(view.title ?? route.path, content);
  if (address !== shown.address && address === location.hash) {
    takePlace(next.path !== shown.path || next.offset !== shown.offset);
    if (answer) pinTimes(route.params, answer);
  }
  shown = next;
}

function arrive(title, content) {
  document.title = `${visible(title)} · Tephra`;
  fill(byId("view"), content);
  if (document.activeElement === document.body && shown.path) byId("view").focus({ preventScroll: true });
}

/** `-5s` would be another moment for whoever is sent the link, so the address gets the moment that it meant. */
function pinTimes(params, answer) {
  // A note says that the answer covers another period than was asked for, and must not vanish with the question.
  const names = answer.notes?.length ? ["at"] : ["at", "since", "until"];
  const loose = names.filter((name) => params[name] && !isAbsolute(params[name]) && answer[name]);
  if (loose.length) adjust(Object.fromEntries(loose.map((name) => [name, stamp(answer[name])])));
}

function askForToken() {
  shown = { locked: true };
  showBanner({});
  showClock(null);
  fill(byId("view"), tokenForm(update)).querySelector("input").focus();
}

addEventListener("hashchange", () => {
  showSearch();
  update();
});
document.addEventListener("visibilitychange", () => shown.locked || update());
showSearch();
update();
