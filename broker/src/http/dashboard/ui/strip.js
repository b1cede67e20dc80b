// A partition as a strip, from its oldest offset to its newest, and where its consumers are on it.

import { h } from "./dom.js";
import { count, size, whole } from "./format.js";

/** @import { Consumer, Log, Long, Place, Run, Storage } from "../replies.js" */

/** @type {Record<Place, string>} */
export const PLACES = { remote: "Remote only", both: "Both", local: "Local" };
const ORDER = /** @type {Place[]} */ (Object.keys(PLACES));
/** In percent of the strip. A group whose name has no room keeps its mark. */
const LABEL_WIDTH = 24;

/** @param {Storage} storage */
export const totalBytes = ({ remote, both, local }) => remote.bytes + both.bytes + local.bytes;

/** @param {Place} place */
export const placeKey = (place) => [h(`i.swatch.${place}`), PLACES[place]];

export function stripLegend() {
  const marks = [
    [h("i.mark.live"), "Group"],
    [h("i.mark"), "Without members"],
    [h("i.fetch"), "Fetching"],
  ];
  return h(
    "ul.legend",
    {},
    [...ORDER.map(placeKey), ...marks].map((it) => h("li", {}, it)),
  );
}

/**
 * @param {Log} log
 * @param {Consumer[]} groups Those furthest behind first.
 */
export function strip(
  { log_start_offset, high_watermark, segments, storage, fetch_offsets },
  groups,
) {
  const start = BigInt(log_start_offset);
  const length = Number(BigInt(segments.at(-1)?.end_offset ?? high_watermark) - start);
  const at = (/** @type {Long} */ offset) =>
    length > 0 ? Math.min(Math.max(Number(BigInt(offset) - start) / length, 0), 1) * 100 : 100;

  const blocks = segments.map((run) => {
    const style = `left: ${at(run.base_offset)}%; right: ${100 - at(run.end_offset)}%`;
    return h(`i.segment.${run.place}`, { style, title: describeRun(run) });
  });
  const ticks = fetch_offsets.map((offset) =>
    h("i.fetch", { style: `left: ${at(offset)}%`, title: `A client fetches from ${offset}` }),
  );

  let freeFrom = Number.NEGATIVE_INFINITY;
  const placed = groups.filter((it) => it.lag !== null);
  const marks = placed.map((group) => {
    const left = at(group.offset);
    const isTurned = left > 100 - LABEL_WIDTH;
    const from = isTurned ? left - LABEL_WIDTH : left;
    const hasRoom = from >= freeFrom;
    freeFrom = Math.max(freeFrom, hasRoom ? from + LABEL_WIDTH : left);
    return h(
      `span.position${isTurned ? ".turned" : ""}`,
      { key: group.group, style: `--at: ${left}%`, title: describeGroup(group) },
      h(`i.mark${group.members ? ".live" : ""}`),
      hasRoom && h("span", {}, group.group),
    );
  });

  const amounts = ORDER.map((place) => `${storage[place].segments} ${PLACES[place].toLowerCase()}`);
  const label = [`Segments: ${amounts.join(", ")}`, ...placed.map(describeGroup)].join(". ");
  const track = h("div.track", {}, blocks.length ? blocks : h("span", {}, "no records"), ticks);
  return h("div.strip", { role: "img", "aria-label": label }, marks, track);
}

/**
 * The same three places, by size.
 * @param {Storage} storage
 */
export function storageBar(storage) {
  const taken = ORDER.filter((place) => storage[place].bytes > 0);
  const label = taken.map((place) => `${PLACES[place]}: ${size(storage[place].bytes)}`).join(", ");
  const parts = taken.map((place) =>
    h(`i.segment.${place}`, { style: `flex-grow: ${storage[place].bytes}` }),
  );
  return h("div.shares", { role: "img", "aria-label": label || "Empty", title: label }, parts);
}

/** @param {{ base_offset: Long, end_offset: Long }} span */
export const offsetsOf = ({ base_offset, end_offset }) =>
  `${base_offset} to ${BigInt(end_offset) - 1n}`;

/** @param {Run} run */
function describeRun(run) {
  const amount = `${count(run.count, "segment")}, ${size(run.bytes)}`;
  return `${PLACES[run.place]}: offsets ${offsetsOf(run)} (${amount})`;
}

/** @param {Consumer} group */
function describeGroup({ group, offset, lag }) {
  return `${group} is at ${offset}, ${whole(lag ?? 0)} behind`;
}
