// All topics, with their size and traffic.

import { get } from "../api.js";
import { h } from "../ui/dom.js";
import { count, size, whole } from "../ui/format.js";
import { PLACES, placeKey, storageBar, totalBytes } from "../ui/strip.js";
import { pagedTable, paging, searchBox } from "../ui/table.js";
import { badge, card, flow, heading, muted, partitionLink } from "../ui/widgets.js";
import { newTopicButton, noTopics } from "./new-topic.js";

/** @import { View } from "../main.js" */
/** @import { Page, Place, Topic } from "../replies.js" */
/** @import { Column } from "../ui/table.js" */

/** @type {Column<Topic>[]} */
const COLUMNS = [
  {
    title: "Topic",
    sort: "name",
    cell: (it) => [partitionLink({ topic: it.topic, partition: null }), topicTags(it)],
  },
  { title: "Health", sort: "-trouble", cell: topicHealth },
  { title: "Partitions", look: "number", sort: "-partitions", cell: (it) => whole(it.partitions) },
  { title: "Replicas", look: "number extra", cell: (it) => it.replication_factor },
  { title: "Where it is", look: "bar extra", cell: (it) => storageBar(it.storage) },
  {
    title: "Size",
    look: "number",
    sort: "-size",
    cell: (it) => sizeIn(it, totalBytes(it.storage)),
  },
  { title: "In", look: "number rate", sort: "-in", cell: (it) => flow(it.bytes_in_per_second) },
  { title: "Out", look: "number rate", sort: "-out", cell: (it) => flow(it.bytes_out_per_second) },
];

/** @type {View} */
export async function topicsView(_, overview) {
  const asked = paging("name");
  /** @type {Page<Topic>} */
  const page = await get("topics", asked);
  const ifEmpty = overview.topics === 0 && noTopics(await get("volumes", {}, 60_000));
  const places = /** @type {Place[]} */ (Object.keys(PLACES));
  const legend = places.map((place) => h("li", {}, placeKey(place)));
  return [
    heading("Topics", muted(whole(overview.topics)), newTopicButton(overview)),
    card(
      "All topics",
      [h("ul.legend.extra", {}, legend), searchBox("Find a topic")],
      pagedTable(COLUMNS, page, (it) => it.topic, asked, ifEmpty),
    ),
  ];
}

/**
 * What an offline partition holds is not known, and must not look as if it were gone.
 * @param {Topic} topic
 * @param {number} bytes
 */
export function sizeIn({ partitions, offline_partitions: offline }, bytes) {
  if (offline === partitions) return muted("unknown");
  return offline ? `at least ${size(bytes)}` : size(bytes);
}

/** @param {Topic} topic */
export function topicTags({ tiered, compacted }) {
  return [tiered && h("span.tag", {}, "tiered"), compacted && h("span.tag", {}, "compacted")];
}

/** @param {Topic} topic */
export function topicHealth({ troubled_partitions: troubled, offline_partitions: offline }) {
  if (offline) return badge("bad", `${count(offline, "partition")} offline`);
  return troubled ? badge("warn", `${count(troubled, "partition")} troubled`) : badge("good", "OK");
}
