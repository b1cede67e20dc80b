// Numbers, sizes and times for people. Offsets are shown as they are, so that they can be pasted.

/** @import { Long } from "../replies.js" */

const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const ROUGH = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const SHORT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const SIZE_UNITS = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
/** @type {[string, number][]} */
const TIME_UNITS = [
  ["d", 86_400_000],
  ["h", 3_600_000],
  ["min", 60_000],
  ["s", 1000],
  ["ms", 1],
];

/** @param {Long} number */
export const whole = (number) => WHOLE.format(number);

/** @param {Long} number */
export const short = (number) => SHORT.format(number);

/**
 * @param {Long} number
 * @param {string} noun
 */
export const count = (number, noun) => `${whole(number)} ${noun}${number === 1 ? "" : "s"}`;

/** @param {number} bytes */
export function size(bytes) {
  const power = Math.max(0, Math.floor(Math.log2(bytes) / 10));
  const units = bytes / 1024 ** power;
  const amount = power && units < 100 ? ROUGH.format(units) : whole(units);
  return `${amount} ${SIZE_UNITS[power]}`;
}

/** @param {number} bytes */
export const rate = (bytes) => `${size(bytes)}/s`;

/**
 * Rounded down to its largest unit.
 * @param {number} ms
 */
export function duration(ms) {
  const [unit, length] = TIME_UNITS.find(([, length]) => ms >= length) ?? ["s", 1000];
  return `${whole(Math.floor(Math.max(ms, 0) / length))} ${unit}`;
}

/** @param {number} micros */
export function briefTime(micros) {
  return micros < 1000 ? `${ROUGH.format(micros)} µs` : `${ROUGH.format(micros / 1000)} ms`;
}

/**
 * In the browser's time zone, as `2026-03-01 14:05:09.250`. A producer may give any number.
 * @param {Long} ms
 */
export function moment(ms) {
  const local = new Date(Number(ms) - new Date(Number(ms)).getTimezoneOffset() * 60_000);
  if (Number.isNaN(local.getTime())) return String(ms);
  return local.toISOString().replace("T", " ").slice(0, -1);
}

/** @param {number} ms */
export const timeOfDay = (ms) => moment(ms).slice(11, 19);

/** @param {string} text */
export const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1);
