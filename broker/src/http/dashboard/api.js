// Talks to the admin API, which lies beside the page, wherever a proxy has put that.

import { queryOf } from "./route.js";

/** @import { Query } from "./route.js" */

const READ_PATIENCE_MS = 10_000;
/** For what the broker itself gives longer: a read from the tier, or a change. */
const LONG_PATIENCE_MS = 120_000;
const KEPT_MAX = 16;

/** @type {Map<string, { at: number, reply: unknown }>} */
const kept = new Map();

/** An answer that says no, and why. */
export class Refusal extends Error {}

/** No answer, or none in time. */
export class Silence extends Error {}

/**
 * Reuses a reply that is younger than `maxAgeMs`.
 * @template Reply
 * @param {string} route
 * @param {Query} query
 * @returns {Promise<Reply>}
 */
export async function get(route, query = {}, maxAgeMs = 0) {
  const path = route + queryOf(query);
  let known = kept.get(path);
  if (!known || performance.now() - known.at >= maxAgeMs) {
    const reply = await send(path, {}, route === "records" ? LONG_PATIENCE_MS : READ_PATIENCE_MS);
    known = { at: performance.now(), reply };
  }
  kept.delete(path);
  kept.set(path, known);
  for (const oldest of [...kept.keys()].slice(0, -KEPT_MAX)) kept.delete(oldest);
  return /** @type {Reply} */ (known.reply);
}

/**
 * @param {string} route
 * @param {Query} query
 * @param {object} [body]
 */
export async function post(route, query, body) {
  const headers = { "Content-Type": "application/json" };
  const request = { method: "POST", headers, body: body ? JSON.stringify(body) : null };
  await send(route + queryOf(query), request, LONG_PATIENCE_MS).finally(forget);
}

export function forget() {
  kept.clear();
}

/**
 * @param {string} path
 * @param {RequestInit} request
 * @param {number} patienceMs
 * @returns {Promise<unknown>}
 */
async function send(path, request, patienceMs) {
  // Not against the whole address: `fetch` refuses one that has a password in it.
  const url = new URL(`api/v1/${path}`, location.origin + location.pathname);
  const signal = AbortSignal.timeout(patienceMs);
  const giveUp = () => Promise.reject(new Silence("it does not answer"));
  const response = await fetch(url, { ...request, signal, cache: "no-store" }).catch(giveUp);
  const isJson = response.headers.get("Content-Type")?.startsWith("application/json");
  if (!isJson) throw new Refusal(`the answer was HTTP ${response.status}, and not the broker's`);
  const reply = JSON.parse(await response.text().catch(giveUp), keepDigits);
  if (!response.ok) throw new Refusal(reply.error);
  return reply;
}

/**
 * Offsets have 64 bits, and numbers only 53.
 * @param {string} _
 * @param {unknown} value
 * @param {{ source?: string }} [context]
 */
function keepDigits(_, value, context) {
  const isRounded = Number.isInteger(value) && !Number.isSafeInteger(value);
  return isRounded && context?.source ? BigInt(context.source) : value;
}
