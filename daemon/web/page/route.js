// All that the page shows is named in its address: `#/jobs?state=waiting`, `#/job/team/train?at=...`.

export function current() {
  const [, path, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/s);
  return { path: decoded(path) || "jobs", params: Object.fromEntries(new URLSearchParams(query)) };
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

/** Change the address without a step in the browser's history, as typing and sliding do. */
export function adjust(changes) {
  location.replace(hrefHere(changes));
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
