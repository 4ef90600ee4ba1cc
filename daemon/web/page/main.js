// Keeps the page in step with its address and with the log.

import { get } from "./api.js";
import { showBanner } from "./banner.js";
import { showClock } from "./clock.js";
import { byId, fill, h, refill, visible } from "./dom.js";
import * as explanation from "./explanation.js";
import * as idle from "./idle.js";
import * as jobs from "./jobs.js";
import { choices } from "./parts.js";
import * as queues from "./queues.js";
import { current, href } from "./route.js";
import { showSearch } from "./search.js";
import { tokenForm, trouble } from "./trouble.js";
import * as usage from "./usage.js";

// A view exports `load(route)`, `render(answer, route)` and, to be in the menu, `title`.
const VIEWS = new Map(Object.entries({ jobs, queues, idle, usage }));
const REFRESH_EVERY = 5000;
// An open page rests this many times as long as its last refresh took, to spare a large cluster's daemon.
const REST = 4;
const LONGEST_REST = 30000;

const state = { status: null, log: null, failure: null };
/** What is on the page. `logEnd` is where the log ended when it was asked for. */
let shown = {};
let busy = false;
let timer;

/** One request at a time: whatever changes meanwhile is asked for afterwards, once. */
async function update() {
  if (busy) return;
  busy = true;
  clearTimeout(timer);
  let address, began;
  while (address !== location.hash) {
    [address, began] = [location.hash, performance.now()];
    await updateOnce(address, current());
  }
  busy = false;
  const rest = shown.retry ? 0 : Math.min(REST * (performance.now() - began), LONGEST_REST);
  if (!shown.locked && !document.hidden) timer = setTimeout(update, Math.max(REFRESH_EVERY, rest));
}

async function updateOnce(address, route) {
  const moved = address !== shown.address;
  document.body.ariaBusy = String(moved);
  refill(byId("nav"), choices([...VIEWS].map(([path, view]) => [view.title, href(path), path === route.path])));
  if (moved) showSearch(route);
  if (!shown.path) fill(byId("view"), h("p.empty", "Reading the log. A large one takes a while at first."));
  await readState();
  if (state.failure?.status === 401) {
    askForToken();
  } else {
    if (moved || shown.retry || (!route.params.at && state.log?.end !== shown.logEnd)) await show(address, route);
    showBanner(state);
    if (address === location.hash) showClock(state.log, shown.at);
  }
  document.body.ariaBusy = "false";
}

async function readState() {
  try {
    state.status = await get("status");
    if (!state.log) showBanner(state);
    state.log = await get("log");
    state.failure = null;
  } catch (failure) {
    state.failure = failure;
  }
}

async function show(address, route) {
  const view = VIEWS.get(route.path) ?? explanation;
  const next = { address, path: route.path, logEnd: state.log?.end };
  let content;
  try {
    if (state.failure) throw state.failure;
    const answer = await view.load(route);
    next.at = answer.at ?? answer.until;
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
  if (address !== shown.address && byId("view").contains(getSelection().anchorNode)) getSelection().empty();
  if (route.path === shown.path) refill(byId("view"), content);
  else arrive(view.title ?? route.path, content);
  shown = next;
}

function arrive(title, content) {
  document.title = `${visible(title)} · Tephra`;
  fill(byId("view"), content);
  if (document.activeElement === document.body && shown.path) byId("view").focus({ preventScroll: true });
  scrollTo(0, 0);
}

function askForToken() {
  shown = { locked: true };
  showBanner({});
  showClock(null);
  fill(byId("view"), tokenForm(update)).querySelector("input").focus();
}

addEventListener("hashchange", update);
document.addEventListener("visibilitychange", () => shown.locked || update());
update();
