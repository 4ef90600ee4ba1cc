// The search field. Words narrow the list of jobs as they are typed; a subject opens on Enter.

import { byId } from "./dom.js";
import { adjust, current, href } from "./route.js";

const SUBJECT = /^(pod|job|claim|queue|node)\//;
const TYPING_PAUSE = 150;

const form = byId("search");
const input = form.querySelector("input");
let typing;

export function showSearch(route) {
  if (document.activeElement !== input) input.value = route.params.search ?? "";
}

function findJobs() {
  const search = input.value.trim();
  if (SUBJECT.test(search)) return;
  if (current().path === "jobs") adjust({ search, offset: "" });
  else location.assign(href("jobs", { search }));
}

input.addEventListener("input", () => {
  clearTimeout(typing);
  typing = setTimeout(findJobs, TYPING_PAUSE);
});

form.addEventListener("submit", (event) => {
  event.preventDefault();
  clearTimeout(typing);
  const text = input.value.trim();
  if (SUBJECT.test(text)) location.assign(href(text));
  else findJobs();
  byId("view").focus({ preventScroll: true });
});

addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.matches("input:not([type=range])")) return;
  event.preventDefault();
  input.focus();
  input.select();
});
