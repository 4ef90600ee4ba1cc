// Calls the API. The token lives in this tab's session storage, and travels only in a header.

import { queryString } from "./route.js";

const TOKEN = "tephra.token";
// The server itself gives up on a query after 30 seconds, and says so.
const PATIENCE = 40000;

let underWay = new AbortController();

export class Refusal extends Error {
  /** `status` is 0 when the server did not answer. */
  constructor(status, message) {
    super(message);
    this.status = status;
  }

  get passing() {
    return [0, 429, 502, 503, 504].includes(this.status);
  }
}

export function hasToken() {
  return sessionStorage.getItem(TOKEN) !== null;
}

export function setToken(token) {
  // A header is bytes, one to a character.
  sessionStorage.setItem(TOKEN, String.fromCharCode(...new TextEncoder().encode(token)));
}

/** Gives up on every request that is under way. */
export function abandon() {
  underWay.abort();
  underWay = new AbortController();
}

export async function get(name, params = {}, patience = PATIENCE) {
  const signal = AbortSignal.any([underWay.signal, AbortSignal.timeout(patience)]);
  const silence = () => new Refusal(0, "the server does not answer");
  const response = await fetch(`api/v1/${name}${queryString(params)}`, { headers: headers(), signal }).catch(() => {
    throw silence();
  });
  const body = await response.json().catch(() => null);
  if (response.ok && body) return body;
  if (signal.aborted) throw silence();
  throw new Refusal(response.status, body?.error ?? `the server answered ${response.status}, without JSON`);
}

/** A token that no header can carry is left out, and the server then refuses it like any other wrong one. */
function headers() {
  const token = sessionStorage.getItem(TOKEN);
  return token && !/[\x00-\x1f\x7f]/.test(token) ? { Authorization: `Bearer ${token}` } : {};
}
