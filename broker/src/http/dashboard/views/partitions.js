// Partitions, of one topic or of all, each with its replicas and its strip.

import { get } from "../api.js";
import { here } from "../route.js";
import { h } from "../ui/dom.js";
import { size, whole } from "../ui/format.js";
import { strip, stripLegend, totalBytes } from "../ui/strip.js";
import { pagedTable, paging, searchBox } from "../ui/table.js";
import { badge, card, choice, empty, flow, heading, muted, partitionLink } from "../ui/widgets.js";

/** @import { View } from "../main.js" */
/** @import { Page, Partition, Volume } from "../replies.js" */
/** @import { Query } from "../route.js" */
/** @import { Content } from "../ui/dom.js" */
/** @import { Column } from "../ui/table.js" */

const HEALTH = {
  ok: badge("good", "OK"),
  under_replicated: badge("warn", "Under-replicated"),
  below_min_in_sync: badge("bad", "Too few in sync"),
  offline: badge("bad", "Offline"),
};

/** @type {Column<Partition>[]} */
export const PARTITION_COLUMNS = [
  { title: "Partition", sort: "name", cell: partitionLink },
  {
    title: "Replicas",
    sort: "-trouble",
    cell: (it) => [replicas(it), it.health !== "ok" && health(it)],
  },
  {
    title: "Segments and consumers",
    look: "wide",
    cell: ({ log, groups, reason }) => (log ? strip(log, groups) : muted(reason)),
  },
  {
    title: "Size",
    look: "number",
    sort: "-size",
    cell: ({ log }) => log && size(totalBytes(log.storage)),
  },
  {
    title: "In",
    look: "number rate extra",
    sort: "-in",
    cell: (it) => flow(it.log?.bytes_in_per_second ?? 0),
  },
  {
    title: "Out",
    look: "number rate extra",
    sort: "-out",
    cell: (it) => flow(it.log?.bytes_out_per_second ?? 0),
  },
  {
    title: "Worst lag",
    look: "number",
    sort: "-lag",
    cell: (it) => lagOf(it.groups[0]?.lag ?? null),
  },
];

/** @param {{ topic: string, partition: number }} partition */
export const keyOf = ({ topic, partition }) => `${topic}/${partition}`;

/** @param {Partition} partition */
export const health = (partition) => HEALTH[partition.health];

/** @param {import("../replies.js").Long | null} lag */
export const lagOf = (lag) => (lag === null ? muted("–") : whole(lag));

/** @type {View} */
export async function partitionsView({ volume }, overview) {
  /** @type {Volume[]} */
  const volumes = await get("volumes", {}, 60_000);
  /** @type {[string, string][]} */
  const options = volumes.map(({ id }) => [String(id), `On volume ${id}`]);
  const filter = choice("volume", "Volume", [["", "On any volume"], ...options]);
  return [
    heading("Partitions", muted(whole(overview.partitions))),
    await partitionsCard({ volume }, "-size", filter),
  ];
}

/**
 * @param {Query} query
 * @param {string} sort
 * @param {Content} [filter]
 */
export async function partitionsCard(query, sort, filter) {
  const [asked, { troubled }] = [paging(sort, 25), here().params];
  /** @type {Page<Partition>} */
  const page = await get("partitions", { ...query, ...asked, troubled });
  const tools = [
    filter,
    choice("troubled", "Health", [
      ["", "In any health"],
      ["true", "Troubled"],
    ]),
    searchBox("Find a partition"),
  ];
  const ifEmpty = troubled
    ? empty("None is troubled", "Each has a leader, and all of its replicas in sync.")
    : empty("No partitions", "They come with a topic.");
  return card(
    "Partitions",
    tools,
    page.total > 0 && h("div.key", {}, stripLegend()),
    pagedTable(PARTITION_COLUMNS, page, keyOf, asked, ifEmpty),
  );
}

/**
 * The leader is filled in, and a replica that is behind is struck through.
 * @param {Partition} partition
 */
export function replicas({ replicas, leader, in_sync, moving_to }) {
  const chips = replicas.map((id) => {
    const role = id === leader ? "leader" : in_sync.includes(id) ? "in sync" : "out of sync";
    const label = `Volume ${id}, ${role}`;
    const attributes = { role: "img", "aria-label": label, title: label };
    return h(`span.replica.${role.replaceAll(" ", "-")}`, attributes, id);
  });
  return h("span.replicas", {}, chips, moving_to && muted(`moving to ${moving_to.join(", ")}`));
}
