// What successive overviews add up to: rates, the broker's time, and whether it has restarted.
// The broker keeps no history, so this begins when the page is opened.

/** @import { Counter, Overview } from "./replies.js" */
/** @typedef {{ from: number, to: number, time: number, rates: Record<Counter, number> }} Sample */

export const HISTORY_MS = 600_000;
/** A longer pause is left as a gap, since its average would tell nothing. */
const SAMPLE_MS_MAX = 30_000;
const SAMPLE_MS_MIN = 500;

/** @type {Sample[]} `from` and `to` are by the page's own clock, which no restart sets back. */
export const samples = [];

/** @type {{ overview: Overview, at: number } | undefined} */
let last;
let time = 0;

/** The broker's, so that ages are right even if the browser's clock is not. */
export const now = () => time;

/**
 * Returns whether the broker has restarted since the overview before.
 * @param {Overview} overview
 */
export function takeIn(overview) {
  const [before, at] = [last, performance.now()];
  time = overview.time;
  if (before?.overview.started !== overview.started) {
    last = { overview, at };
    return before !== undefined;
  }
  const elapsedMs = overview.uptime_ms - before.overview.uptime_ms;
  if (elapsedMs < SAMPLE_MS_MIN) return false;
  last = { overview, at };
  if (elapsedMs <= SAMPLE_MS_MAX) {
    const rates = { ...overview.counters };
    for (const name of /** @type {Counter[]} */ (Object.keys(rates))) {
      rates[name] = (Math.max(0, rates[name] - before.overview.counters[name]) * 1000) / elapsedMs;
    }
    samples.push({ from: before.at, to: at, time, rates });
  }
  while (samples[0] && samples[0].from < at - HISTORY_MS) samples.shift();
  return false;
}

/** The latest sample, unless a gap has followed it. */
export function current() {
  const latest = samples.at(-1);
  return latest?.to === last?.at ? latest : undefined;
}
