// The broker at a glance, with a way into each of the other views.

import { get } from "../api.js";
import { chart } from "../ui/chart.js";
import { h } from "../ui/dom.js";
import { count, duration, short, size, whole } from "../ui/format.js";
import { stripLegend } from "../ui/strip.js";
import { table } from "../ui/table.js";
import { card, empty, link, stats } from "../ui/widgets.js";
import { GROUP_COLUMNS, noGroups } from "./groups.js";
import { newTopicButton, noTopics } from "./new-topic.js";
import { keyOf, PARTITION_COLUMNS } from "./partitions.js";
import { POLICY_COLUMNS, policyKey } from "./policies.js";
import { problemsPanel } from "./problems.js";
import { VOLUME_COLUMNS } from "./volumes.js";

/** @import { View } from "../main.js" */
/** @import { Group, Overview, Page, Partition, Policy, Volume } from "../replies.js" */
/** @import { Column } from "../ui/table.js" */

const ROWS = 5;
/** For what changes slowly. A new problem has it fetched at once. */
const MAX_AGE_MS = 5000;

/** @type {View} */
export async function overviewView(_, overview) {
  const isTroubled = overview.problems.some((it) => it.kind.endsWith("_partitions"));
  /** @type {[Page<Partition>, Page<Group>, Volume[], Policy[]]} */
  const [partitions, groups, volumes, policies] = await Promise.all([
    get("partitions", { sort: isTroubled ? "-trouble" : "-size", limit: ROWS }),
    get("groups", { sort: "-lag", limit: ROWS }),
    get("volumes", {}, MAX_AGE_MS),
    get("policies", {}, MAX_AGE_MS),
  ]);
  return [
    problemsPanel(overview),
    h("div.columns", { key: "throughput" }, throughput()),
    totals(overview),
    card(
      isTroubled ? "Partitions, the worst off first" : "Largest partitions",
      partitions.total
        ? [stripLegend(), link("partitions", {}, "All →")]
        : newTopicButton(overview),
      partitions.total ? table(PARTITION_COLUMNS, partitions.items, keyOf) : noTopics(volumes),
    ),
    h(
      "div.columns",
      { key: "summaries" },
      card(
        "Group lag",
        link("groups", {}, "All →"),
        groups.total
          ? table(only(GROUP_COLUMNS, "Group", "State", "Lag"), groups.items, (it) => it.group)
          : noGroups(),
      ),
      card(
        "Volumes",
        link("volumes", {}, "All →"),
        table(VOLUME_COLUMNS, volumes, (it) => String(it.id)),
      ),
    ),
    card("Policies", link("policies", {}, "All →"), policyTable(policies)),
  ];
}

function throughput() {
  return [
    chart(
      "Produced",
      [
        { counter: "bytes_in", title: "Produced", look: "produced" },
        { counter: "uploaded_bytes", title: "Uploaded to the tier", look: "upload", isApart: true },
      ],
      ({ rates }) => `${short(Math.round(rates.records_in))} records/s`,
    ),
    chart(
      "Consumed",
      [
        { counter: "bytes_out_from_disk", title: "Disk", look: "local" },
        { counter: "bytes_out_from_tier", title: "Tier", look: "tier" },
      ],
      ({ rates: { bytes_out_from_disk: disk, bytes_out_from_tier: tier } }) =>
        tier > 0 ? `${whole((100 * tier) / (disk + tier))}% from the tier` : "",
    ),
  ];
}

/** @param {Overview} overview */
function totals({ topics, partitions, groups, connections, storage, tier }) {
  const { local, both, remote, object_bytes } = storage;
  const lag = tier.backup_lag_ms;
  const where = h("span.name", { title: tier.location }, tier.location);
  return stats([
    ["Topics", whole(topics), count(partitions, "partition")],
    ["Groups", whole(groups), count(connections, "connection")],
    ["On disk", size(local.bytes + both.bytes), count(local.segments + both.segments, "segment")],
    ["In the tier", size(remote.bytes + both.bytes), `stored as ${size(object_bytes)}`],
    [
      "Backup",
      lag === null ? "None" : lag ? `${duration(lag)} behind` : "Up to date",
      tier.is_default ? "it needs --tier" : where,
    ],
  ]);
}

/** @param {Policy[]} policies */
function policyTable(policies) {
  const own = policies.filter((it) => it.name !== "default");
  if (own.length) return table(POLICY_COLUMNS, own, policyKey);
  return empty("Only the defaults", "They follow each topic's retention and tier settings.");
}

/**
 * @template Row
 * @param {Column<Row>[]} columns
 * @param {string[]} titles
 */
function only(columns, ...titles) {
  return columns.filter((it) => titles.includes(it.title));
}
