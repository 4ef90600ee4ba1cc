// All that the page shows is named in its address: `#/jobs?state=waiting`, `#/job/team/train?at=...`.

export function current() {
  const [, path, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/s);
  return { path: decoded(path) || "overview", params: Object.fromEntries(new URLSearchParams(query)) };
}

/** The time carries over, unless `params` names another. */
export function href(path, params = {}) {
  const query = queryString({ at: current().params.at, ...params }).replaceAll("%3A", ":");
  return `#/${path.split("/").map(encodeURIComponent).join("/")}${query}`;
}

export function hrefHere(changes) {
  const { path, params } = current();
  return href(path, { ...params, ...changes });
}

/** Change the address as a step that Back undoes. */
export function go(changes) {
  location.assign(hrefHere(changes));
}

/** Change the address without a step in the browser's history, as typing and sliding do. */
export function adjust(changes) {
  location.replace(hrefHere(changes));
}

/** Whether a time names the same moment for everyone, whenever they open the link. */
export function isAbsolute(time) {
  return /^\d{4}-\d\d-\d\dT.*Z$/.test(time) && !Number.isNaN(Date.parse(time));
}

/** Milliseconds since the epoch, as the address has them. */
export function stamp(time) {
  return new Date(time).toISOString().replace(".000", "");
}

/** A time as it was typed, as the API takes it. The page prints a space where the API has a T. */
export function typedTime(text) {
  return text.trim().replace(/^(\d{4}-\d\d-\d\d) /, "$1T");
}

export function queryString(params) {
  const given = Object.entries(params).filter(([, value]) => value);
  return given.length ? `?${new URLSearchParams(given)}` : "";
}

function decoded(path) {
  try {
    return decodeURIComponent(path);
  } catch {
    return path;
  }
}
