// Browses a partition's records. A page stands still unless the reader asks to follow the log.

import { get } from "../api.js";
import { amend, href, hrefWith, refresh } from "../route.js";
import { h } from "../ui/dom.js";
import { capitalised, moment } from "../ui/format.js";
import { step } from "../ui/table.js";
import { card, empty, prose } from "../ui/widgets.js";
import { recordRow } from "./record.js";

/** @import { Records, Topic } from "../replies.js" */
/** @import { Params, Query } from "../route.js" */

const LIMIT = 25;
/** All that says where in the log a page is. */
const NOWHERE = { offset: null, time: null, before: null, limit: null, follow: null };

/** A store may hang for much longer, and the rest of the page must go on meanwhile. */
const WAIT_MS = 2000;

/**
 * @typedef {object} Reading
 * @property {string} key
 * @property {Records | Error} [outcome] The latest.
 * @property {Promise<void>} [underWay]
 * @property {boolean} [isMissed] The page has been drawn without an outcome.
 */

/** @type {Reading | undefined} */
let reading;

// Whoever comes back to "the newest" means those of now.
addEventListener("hashchange", ({ oldURL, newURL }) => {
  if (oldURL !== newURL) reading = undefined;
});

/**
 * @param {Topic} topic
 * @param {Params} params
 */
export async function recordsCard({ topic, partitions }, params) {
  const { partition = "0", offset, time, before, limit = LIMIT, follow } = params;
  const outcome = await read({ topic, partition, offset, time, before, limit }, Boolean(follow));
  const contents = () => {
    if (!outcome) return empty("Still reading", "The disk or the store is slow to answer.");
    if (!(outcome instanceof Error)) return list(outcome, params);
    return empty("They cannot be read", prose(`${capitalised(outcome.message)}.`));
  };
  return card("Records", controls(partitions, params), contents());
}

/**
 * Asks unless it has the records, or is asking already.
 * @param {Query} query
 * @param {boolean} isFollowing
 */
async function read(query, isFollowing) {
  const key = JSON.stringify(query);
  if (reading?.key !== key) reading = { key };
  const own = reading;
  const settle = (/** @type {Records | Error} */ outcome) => {
    if (own.isMissed) refresh();
    Object.assign(own, { outcome, underWay: undefined, isMissed: false });
  };
  if (isFollowing || !own.outcome || own.outcome instanceof Error) {
    own.underWay ??= get("records", query).then(settle, settle);
    await Promise.race([own.underWay, new Promise((done) => setTimeout(done, WAIT_MS))]);
  }
  own.isMissed = !own.outcome;
  return own.outcome;
}

/**
 * @param {number} partitions
 * @param {Params} params
 */
function controls(partitions, { partition = "0", offset, time, follow }) {
  /** @param {SubmitEvent & { target: HTMLFormElement }} event */
  const onsubmit = (event) => {
    event.preventDefault();
    const form = new FormData(event.target);
    const start = String(form.get("start")).trim();
    const when = /^\d{4}-\d\d-\d\d/.test(start) ? Date.parse(asLocal(start)) : Number.NaN;
    const where = Number.isNaN(when) ? { offset: start || null } : { time: when };
    location.assign(hrefWith({ ...NOWHERE, partition: String(form.get("partition")), ...where }));
    reading = undefined;
    refresh();
  };
  /** @param {{ target: HTMLInputElement }} event */
  const onchange = ({ target }) => amend({ ...NOWHERE, follow: target.checked || null });
  const index = { name: "partition", type: "number", min: 0, max: partitions - 1, required: true };
  const start = {
    name: "start",
    placeholder: "offset or 2026-03-01 14:05",
    pattern: String.raw`\s*(\d{1,19}|\d{4}-\d\d-\d\d.*)?\s*`,
    title: "An offset, or a date and time",
    value: offset ?? (time && moment(Number(time))),
  };
  const following = { type: "checkbox", checked: Boolean(follow), onchange };
  return h(
    "form.actions",
    { onsubmit },
    h("label", {}, "Partition", h("input", { ...index, value: partition })),
    h("label", {}, "From", h("input", start)),
    h("button.plain", { type: "submit" }, "Read"),
    h("label.check", {}, h("input", following), "Follow"),
  );
}

/**
 * A date alone would be taken as UTC.
 * @param {string} text
 */
const asLocal = (text) => (text.length === 10 ? `${text}T00:00` : text.replace(" ", "T"));

/**
 * @param {Records} page
 * @param {Params} params
 */
function list(page, { topic, partition, limit }) {
  const { log_start_offset, high_watermark, first_offset, next_offset, items } = page;
  if (log_start_offset === high_watermark) {
    return empty("This partition is empty", `Its next record will have offset ${high_watermark}.`);
  }
  const rows = items.map((it) => {
    const alone = href("topic", { topic, tab: "records", partition, offset: it.offset, limit: 1 });
    return recordRow(it, alone, limit === "1");
  });
  const [hasOlder, hasNewer] = [first_offset > log_start_offset, next_offset < high_watermark];
  const to = (/** @type {Query} */ where) => hrefWith({ ...NOWHERE, ...where });
  const titles = ["Offset", "Time", "Key", "Value", ""].map((it) => h("span", {}, it));
  return [
    rows.length
      ? h(
          "div.records",
          { style: `--digits: ${Math.max(String(next_offset).length, 5)}` },
          h("div.record-titles", { "aria-hidden": "true" }, titles),
          rows,
        )
      : empty("No records here", "Those that there are come before or after."),
    h(
      "nav.pager",
      { "aria-label": "Pages" },
      h("span", {}, `The log has offsets ${log_start_offset} to ${BigInt(high_watermark) - 1n}`),
      step("Oldest", hasOlder && to({ offset: log_start_offset })),
      step("Older", hasOlder && to({ before: first_offset })),
      step("Newer", hasNewer && to({ offset: next_offset })),
      step("Newest", hasNewer && to({})),
    ),
  ];
}
