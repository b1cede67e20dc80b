// One record: a line in the list, and all of it once that is opened.

import { h, render } from "../ui/dom.js";
import { count, moment, size } from "../ui/format.js";
import { badge, code, facts, muted } from "../ui/widgets.js";

/** @import { Field, StoredRecord } from "../replies.js" */

const PREVIEW_LENGTH = 160;
const HEADERS_MAX = 100;
/** More are left in one piece, with their ends spelled out. */
const LINES_MAX = 500;
/** A browser stands still for half a minute over a megabyte of escapes, or of mixed directions. */
const TEXT_LENGTH_MAX = 64_000;
const HEADER_LENGTH_MAX = 1000;
const DUMP_WIDTH = 16;

const TRANSACTIONS = {
  committed: null,
  aborted: badge("warn", "aborted"),
  pending: badge("plain", "pending"),
  commit_marker: muted("commit marker"),
  abort_marker: muted("abort marker"),
};

/** The addresses of the records that are open. Only those are laid out in full. */
const opened = new Set();

/**
 * @param {StoredRecord} record
 * @param {string} href Of the page that has only this record.
 * @param {boolean} isAlone
 */
export function recordRow(record, href, isAlone) {
  const isOpen = () => isAlone || opened.has(href);
  const contents = () => [summary(record), isOpen() && whole(record, isAlone ? undefined : href)];
  /** @param {{ target: HTMLDetailsElement }} event */
  const ontoggle = ({ target }) => {
    if (target.open && !isAlone) opened.add(href);
    else opened.delete(href);
    render(target, contents());
  };
  const look = record.transaction === "aborted" ? ".aborted" : "";
  return h(`details.record${look}`, { key: href, open: isOpen(), ontoggle }, contents());
}

/** @param {StoredRecord} record */
function summary({ offset, timestamp, key, value, transaction, source }) {
  const mark = transaction && TRANSACTIONS[transaction];
  const isMarker = transaction?.endsWith("_marker");
  const cells = [
    offset,
    moment(timestamp),
    !isMarker && preview(key, "no key"),
    isMarker ? mark : [mark, preview(value, "tombstone")],
    source === "tier" && h("span.tag", {}, "tier"),
  ];
  return h(
    "summary",
    {},
    cells.map((it) => h("span", {}, it)),
  );
}

/**
 * @param {StoredRecord} record
 * @param {string} [hrefAlone]
 */
function whole(record, hrefAlone) {
  const { key, key_bytes, value, value_bytes, header_count, codec, source, transaction } = record;
  const headers = record.headers.slice(0, HEADERS_MAX);
  const lines = headers.map(([name, value]) => h("div", {}, inline(name), ": ", inline(value)));
  const sized = (/** @type {number | null} */ bytes) => (bytes === null ? "" : `, ${size(bytes)}`);
  const alone =
    hrefAlone && h("a", { href: hrefAlone }, record.truncated ? "Show more of it" : "Link to it");
  return facts([
    [`Key${sized(key_bytes)}`, key === null ? muted("none") : block(key)],
    [
      `Value${sized(value_bytes)}`,
      value === null ? muted("none, which makes it a tombstone") : block(value),
    ],
    header_count > 0 && [
      "Headers",
      h("pre", {}, lines, more(header_count - headers.length, "header")),
    ],
    transaction !== null && ["Transaction", transaction.replace("_", " ")],
    [
      "Stored",
      [
        `Read from the ${source}, codec ${codec}. `,
        record.truncated && "It is cut short here. ",
        alone,
      ],
    ],
  ]);
}

/**
 * @param {Field} field
 * @param {string} ifNull
 */
function preview(field, ifNull) {
  if (field === null) return h("em.muted", {}, ifNull);
  if (typeof field === "string")
    return field ? code(field.slice(0, PREVIEW_LENGTH)) : h("em.muted", {}, "empty");
  return [h("span.tag", {}, "binary"), code(hex(atob(field.base64).slice(0, PREVIEW_LENGTH / 3)))];
}

/** @param {Field} field */
function inline(field) {
  if (field === null) return muted("null");
  const isText = typeof field === "string";
  const all = isText ? field : atob(field.base64);
  const shown = all.slice(0, HEADER_LENGTH_MAX);
  return [
    isText ? shown : [h("span.tag", {}, "binary"), hex(shown)],
    more(all.length - shown.length, isText ? "character" : "byte"),
  ];
}

/** @param {NonNullable<Field>} field */
function block(field) {
  const isText = typeof field === "string";
  const all = isText ? field : atob(field.base64);
  const shown = all.slice(0, isText ? TEXT_LENGTH_MAX : LINES_MAX * DUMP_WIDTH);
  const lines = isText ? (indented(shown) ?? shown).split("\n") : dump(shown);
  const rest = lines.splice(LINES_MAX);
  return h(
    "pre",
    { tabindex: 0 },
    lines.map((it) => h("div", {}, it)),
    rest.length > 0 && rest.join("\n"),
    more(all.length - shown.length, isText ? "character" : "byte"),
  );
}

/**
 * @param {number} left
 * @param {string} noun
 */
function more(left, noun) {
  return left > 0 && muted(` and ${count(left, `more ${noun}`)}`);
}

/**
 * JSON with a line for each value, if that is short enough. It is not written anew from what was
 * parsed, since that would round long numbers and drop repeated names.
 * @param {string} text
 */
function indented(text) {
  try {
    if (typeof JSON.parse(text) !== "object") return undefined;
    let depth = 0;
    const line = () => `\n${"  ".repeat(Math.min(depth, 20))}`;
    const laidOut = text.replace(/"(?:[^"\\]+|\\.)*"|\{\}|\[\]|[{}[\],:]|\s+/g, (token) => {
      depth += { "{": 1, "[": 1, "}": -1, "]": -1 }[token] ?? 0;
      if (["{", "[", ","].includes(token)) return token + line();
      if (["}", "]"].includes(token)) return line() + token;
      return token === ":" ? ": " : token.trim();
    });
    return laidOut.split("\n").length <= LINES_MAX ? laidOut : undefined;
  } catch {
    return undefined;
  }
}

/** @param {string} bytes A character for each. */
function hex(bytes) {
  return [...bytes].map((it) => it.charCodeAt(0).toString(16).padStart(2, "0")).join(" ");
}

/** @param {string} bytes */
function dump(bytes) {
  return Array.from({ length: Math.ceil(bytes.length / DUMP_WIDTH) }, (_, line) => {
    const position = line * DUMP_WIDTH;
    const part = bytes.slice(position, position + DUMP_WIDTH);
    const columns = [position.toString(16).padStart(6, "0"), hex(part).padEnd(3 * DUMP_WIDTH)];
    return `${columns.join("  ")} ${part.replace(/[^ -~]/g, ".")}`;
  });
}
