// What stands in place of a view that could not be had.

import { hasToken, setToken } from "./api.js";
import { h } from "./dom.js";
import { prose } from "./parts.js";
import { current, hrefHere } from "./route.js";

const TITLES = { 400: "That cannot be answered", 404: "Not in this log" };

export function trouble(error) {
  const { at, ...others } = current().params;
  const cleared = Object.fromEntries(Object.keys(others).map((name) => [name, ""]));
  return h(
    "div.trouble",
    h("h1", error.passing ? "Waiting for an answer" : (TITLES[error.status] ?? "Something went wrong")),
    h("p", prose(error.message)),
    error.passing && h("p.quiet", "The page keeps trying."),
    at && !error.passing && h("p", h("a", { href: hrefHere({ at: "" }) }, "Go to the latest time")),
    Object.keys(others).length && !error.passing && h("p", h("a", { href: hrefHere(cleared) }, "Clear filters")),
  );
}

export function tokenForm(retry) {
  const input = h("input", { type: "password", ariaLabel: "Token", required: true, autocomplete: "off" });
  const onsubmit = (event) => {
    event.preventDefault();
    setToken(input.value.trim());
    retry();
  };
  return h(
    "form.trouble",
    { onsubmit },
    h("h1", "This page needs its token"),
    h("p.quiet", "It is the one that Tephra was given in --token-file or TEPHRA_TOKEN. Only this tab keeps it."),
    h("p.controls", input, h("button", "Open")),
    hasToken() && h("p.fault", { role: "alert" }, "That token was refused."),
  );
}
