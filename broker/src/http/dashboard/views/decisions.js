// The decision log: what policies have answered lately, and why.

import { get } from "../api.js";
import { h } from "../ui/dom.js";
import { count, size } from "../ui/format.js";
import { offsetsOf } from "../ui/strip.js";
import { table } from "../ui/table.js";
import { ago, badge, card, empty, link, muted, partitionLink } from "../ui/widgets.js";

/** @import { Entry, Span, Verdict } from "../replies.js" */
/** @import { Query } from "../route.js" */
/** @import { Content } from "../ui/dom.js" */
/** @import { Column } from "../ui/table.js" */

/** A search may read the whole log. */
const MAX_AGE_MS = 10_000;

/** @type {Column<Entry>[]} */
const COLUMNS = [
  { title: "When", look: "top rate", cell: (it) => ago(it.time) },
  {
    title: "Policy",
    look: "top",
    cell: ({ policy, mode }) => [
      link("policies", { policy }, policy),
      mode === "shadow" && h("span.tag", {}, mode),
    ],
  },
  { title: "Question", look: "top extra", cell: (it) => it.question },
  { title: "Answer", look: "wide text", cell: answer },
];

/**
 * @param {Query} search
 * @param {Content} [filters]
 */
export async function decisionsCard(search, filters) {
  /** @type {Entry[]} */
  const entries = await get("decisions", { ...search, limit: 12, verdicts: 4 }, MAX_AGE_MS);
  return card(
    "Latest decisions",
    filters,
    entries.length
      ? table(COLUMNS, entries, (it) => String(it.id))
      : empty(
          "None is recorded",
          "Uploads, evictions, deletions and failures appear here, with their reasons.",
        ),
  );
}

/** @param {Entry} entry */
function answer({ failure, verdicts, verdicts_omitted, mode }) {
  const line = (/** @type {Verdict} */ it) =>
    h(
      "p.answer",
      {},
      partitionLink(it),
      h(
        "span",
        {},
        describeVerdict(it),
        !it.applied && mode === "active" && h("span.tag", {}, "not applied"),
      ),
    );
  return [
    failure !== null && h("p", {}, badge("bad", "Failed"), " ", failure),
    verdicts.map(line),
    verdicts_omitted > 0 && muted(`and ${count(verdicts_omitted, "other")}`),
    failure === null && verdicts.length === 0 && muted("nothing to do"),
  ];
}

/** @param {Verdict | null} verdict */
export function describeVerdict(verdict) {
  if (!verdict) return "do nothing";
  return [deed(verdict), verdict.reason !== "" && h("q", {}, verdict.reason)];
}

/** @param {Verdict} verdict */
function deed(verdict) {
  const span = (/** @type {Span} */ it) =>
    `${offsetsOf(it)} (${count(it.segments, "segment")}, ${size(it.bytes)})`;
  switch (verdict.action) {
    case "delete":
      return `delete ${span(verdict)}`;
    case "tier": {
      const { upload, evict, roll } = verdict;
      const parts = [
        upload && `upload ${span(upload)}`,
        evict && `evict ${span(evict)}`,
        roll && "roll",
      ];
      return parts.filter(Boolean).join(", ");
    }
    case "encode":
      return `store as ${verdict.codec.toLowerCase()}${verdict.level === null ? "" : ` at level ${verdict.level}`}`;
    case "place":
      return `place on ${verdict.replicas.join(", ")}`;
    default:
      return verdict.action === "keep" ? "keep as it is" : verdict.action;
  }
}
