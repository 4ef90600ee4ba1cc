// The search field. Words narrow the list of jobs as they are typed, and Enter opens the one object that they name.

import { get } from "./api.js";
import { byId } from "./dom.js";
import { adjust, current, href } from "./route.js";

const SUBJECT = /^(pod|job|claim|pvc|queue|node)\//i;
const TYPING_PAUSE = 150;

const form = byId("search");
const input = form.querySelector("input");
let typing;
/** The address that typing last led to. Any other brings its own words. */
let typedTo = null;

export function showSearch() {
  if (location.hash === typedTo) return;
  typedTo = null;
  input.value = current().params.search ?? "";
}

function findJobs() {
  const search = input.value.trim();
  if (current().path === "jobs") adjust({ search, offset: "" });
  else location.assign(href("jobs", { search }));
  typedTo = location.hash;
}

input.addEventListener("input", () => {
  clearTimeout(typing);
  typing = setTimeout(findJobs, TYPING_PAUSE);
});

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  clearTimeout(typing);
  findJobs();
  byId("view").focus({ preventScroll: true });
  const [text, address] = [input.value.trim(), location.hash];
  // If this fails, so does the list of jobs, which says why.
  const found = text && (await get("search", { text, at: current().params.at }).catch(() => null));
  const exact = found?.matches?.filter((match) => match.exact) ?? [];
  // A subject that names nothing is opened all the same, for the nearest names.
  const meant = exact.length === 1 ? exact[0].subject : !exact.length && SUBJECT.test(text) && text;
  if (meant && location.hash === address) location.assign(href(meant));
});

addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.matches("input:not([type=range])")) return;
  event.preventDefault();
  input.focus();
  input.select();
});
