// Calls the API. The token lives in this tab's session storage, and travels only in a header.

import { queryString } from "./route.js";

const TOKEN = "tephra.token";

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

export async function get(name, params = {}) {
  const headers = hasToken() ? { Authorization: `Bearer ${sessionStorage.getItem(TOKEN)}` } : {};
  const response = await fetch(`api/v1/${name}${queryString(params)}`, { headers }).catch(() => {
    throw new Refusal(0, "the server does not answer");
  });
  const body = await response.json().catch(() => null);
  if (response.ok && body) return body;
  throw new Refusal(response.status, body?.error ?? `the server answered ${response.status}, without JSON`);
}
