// Rates over time. Pointing at it shows the figures of that moment.

import { current, HISTORY_MS, samples } from "../pulse.js";
import { h, render } from "./dom.js";
import { duration, rate, timeOfDay } from "./format.js";

/** @import { Sample } from "../pulse.js" */
/** @import { Counter } from "../replies.js" */

/**
 * @typedef {object} Series
 * @property {Counter} counter
 * @property {string} title
 * @property {string} look
 * @property {boolean} [isApart] Drawn by itself, and in no sum. The others are stacked.
 */

const MINUTE_MS = 60_000;

/** @type {{ title: string, share: number } | undefined} */
let pointer;

/**
 * @param {string} title
 * @param {Series[]} series
 * @param {(sample: Sample) => string} remark
 */
export function chart(title, series, remark) {
  /** @param {PointerEvent & { currentTarget: HTMLElement }} event */
  const point = ({ type, clientX, currentTarget }) => {
    const { left, width } = (
      currentTarget.querySelector("svg") ?? currentTarget
    ).getBoundingClientRect();
    pointer = type === "pointermove" ? { title, share: (clientX - left) / width } : undefined;
    render(currentTarget, draw(title, series, remark));
  };
  const attributes = {
    key: title,
    "aria-label": title,
    onpointermove: point,
    onpointerleave: point,
  };
  return h("section.card.chart", attributes, draw(title, series, remark));
}

/**
 * @param {string} title
 * @param {Series[]} series
 * @param {(sample: Sample) => string} remark
 */
function draw(title, series, remark) {
  const end = samples.at(-1)?.to ?? 0;
  const minutes = Math.ceil((end - (samples[0]?.to ?? end)) / MINUTE_MS);
  const spanMs = Math.min(Math.max(minutes, 1) * MINUTE_MS, HISTORY_MS);
  const x = (/** @type {number} */ at) => Math.max(0, 100 - ((end - at) / spanMs) * 100);
  const pointedAt = pointer?.title === title ? end - (1 - pointer.share) * spanMs : Number.NaN;
  const pointed = samples.find((it) => it.from < pointedAt && pointedAt <= it.to);
  const shown = pointed ?? current();

  const stacked = series.filter((it) => !it.isApart);
  const layers = series.map((it) =>
    it.isApart ? [it] : stacked.slice(0, stacked.indexOf(it) + 1),
  );
  const peak = Math.max(0, ...samples.flatMap((it) => layers.map((layer) => sum(it, layer))));
  const top = roundUp(Math.max(peak, 1024));

  const paths = series.map(({ look, isApart }, index) => {
    const layer = layers[index] ?? [];
    /** @param {Sample[]} run @param {Series[]} layer */
    const points = (run, layer) =>
      run.flatMap((it, at) => {
        const y = (100 - (sum(it, layer) / top) * 100).toFixed(2);
        return (at ? [it.to] : [it.from, it.to]).map((when) => `${x(when).toFixed(2)},${y}`);
      });
    const lines = runs().map((run) => `M${points(run, layer)}`);
    const areas = runs().map(
      (run, at) => `${lines[at]},${points(run, layer.slice(0, -1)).reverse()}Z`,
    );
    const isIdle = index > 0 && samples.every((it) => sum(it, layer.slice(-1)) === 0);
    const area = !isApart && h(`path.area.${look}`, { d: areas.join("") });
    return !isIdle && [area, h(`path.line.${look}`, { d: lines.join("") })];
  });

  const figure = (/** @type {Series[]} */ layer) => (shown ? rate(sum(shown, layer)) : "–");
  const key = (/** @type {Series} */ it) =>
    h("li", {}, h(`i.swatch.${it.look}`), `${it.title} `, h("b", {}, figure([it])));
  const label = `${title} over the last ${duration(spanMs)}, at most ${rate(peak)}`;
  const view = { viewBox: "0 0 100 100", preserveAspectRatio: "none" };
  return [
    h(
      "div.card-head",
      {},
      h("h2", {}, title),
      h("ul.legend", {}, (stacked.length > 1 ? series : series.slice(1)).map(key)),
    ),
    h(
      "p.reading",
      {},
      h("b", {}, figure(stacked)),
      h(
        "span.muted",
        {},
        pointed ? `at ${timeOfDay(pointed.time)}` : shown ? remark(shown) : "measuring…",
      ),
    ),
    h(
      "div.plot",
      {},
      h("svg", { ...view, role: "img", "aria-label": label }, paths.reverse()),
      pointed && h("i.cursor", { style: `left: ${x(pointed.to)}%` }),
      h("span.level", {}, rate(top)),
      h("span.level.half", {}, rate(top / 2)),
    ),
    h("div.axis", {}, h("span", {}, `${duration(spanMs)} ago`), h("span", {}, "now")),
  ];
}

/**
 * @param {Sample} sample
 * @param {Series[]} series
 */
function sum(sample, series) {
  return series.reduce((sum, { counter }) => sum + sample.rates[counter], 0);
}

/**
 * To 2, 3, 4, 6, 8, 12 and so on, which are round in KiB and MiB too.
 * @param {number} bytes
 */
function roundUp(bytes) {
  const power = 2 ** Math.ceil(Math.log2(bytes));
  return bytes <= 0.75 * power ? 0.75 * power : power;
}

/** The samples, divided where the broker or the page was away. */
function runs() {
  /** @type {Sample[][]} */
  const all = [];
  for (const sample of samples) {
    if (all.at(-1)?.at(-1)?.to !== sample.from) all.push([]);
    all.at(-1)?.push(sample);
  }
  return all;
}
