// One partition: in figures, all that its strip shows.

import { get, Refusal } from "../api.js";
import { href } from "../route.js";
import { h } from "../ui/dom.js";
import { capitalised, count, rate, size, whole } from "../ui/format.js";
import { offsetsOf, placeKey, strip, stripLegend, totalBytes } from "../ui/strip.js";
import { table } from "../ui/table.js";
import { ago, card, empty, groupLink, heading, link, muted, stats } from "../ui/widgets.js";
import { decisionsCard } from "./decisions.js";
import { health, lagOf, replicas } from "./partitions.js";

/** @import { View } from "../main.js" */
/** @import { Consumer, Log, Long, Page, Partition, Run } from "../replies.js" */
/** @import { Content } from "../ui/dom.js" */
/** @import { Column } from "../ui/table.js" */

/** @type {View} */
export async function partitionView({ topic = "", partition = "0" }) {
  /** @type {Page<Partition>} */
  const page = await get("partitions", { topic, partition });
  const [it] = page.items;
  if (!it) throw new Refusal("there is no such partition");
  const browse = { href: href("topic", { topic, tab: "records", partition }) };
  return [
    heading(
      [link("topic", { topic }, topic), muted(" / "), `Partition ${partition}`],
      [replicas(it), health(it)],
      h("a.button", browse, "Browse records"),
    ),
    it.log ? online(it, it.log) : empty("It is offline", `${capitalised(it.reason ?? "")}.`),
    await decisionsCard({ topic, partition }),
  ];
}

/**
 * @param {Partition} partition
 * @param {Log} log
 */
function online({ topic, partition, groups, groups_omitted }, log) {
  /** @param {Long} offset @param {Content} text */
  const toRecords = (offset, text) =>
    link("topic", { topic, tab: "records", partition, offset }, text);
  /** @type {Column<Run>[]} */
  const segmentColumns = [
    { title: "Offsets", cell: (it) => toRecords(it.base_offset, offsetsOf(it)) },
    { title: "Where", cell: (it) => [placeKey(it.place), it.count > 1 && muted(` × ${it.count}`)] },
    { title: "Size", look: "number", cell: (it) => size(it.bytes) },
    { title: "Written", look: "number", cell: (it) => ago(it.last_write) },
  ];
  /** @type {Column<Consumer>[]} */
  const groupColumns = [
    { title: "Group", cell: (it) => groupLink(it.group) },
    { title: "Members", look: "number", cell: (it) => whole(it.members) },
    { title: "Committed", look: "number", cell: (it) => toRecords(it.offset, it.offset) },
    { title: "Lag", look: "number", cell: (it) => lagOf(it.lag) },
  ];
  const isHeldUp = log.last_stable_offset < log.high_watermark;
  const ends = [log.log_start_offset, log.high_watermark].map((it) => h("span", {}, it));
  const more = link("topic", { topic, tab: "groups" }, `${count(groups_omitted, "more group")} →`);
  return [
    stats([
      ["First offset", String(log.log_start_offset)],
      [
        "High watermark",
        String(log.high_watermark),
        isHeldUp && `a transaction is open from ${log.last_stable_offset}`,
      ],
      ["Size", size(totalBytes(log.storage))],
      ["Produced", rate(log.bytes_in_per_second)],
      ["Consumed", rate(log.bytes_out_per_second)],
    ]),
    card("Log", stripLegend(), h("div.large", {}, strip(log, groups), h("div.axis", {}, ends))),
    h(
      "div.columns",
      {},
      card(
        "Segments",
        null,
        log.segments.length
          ? table(segmentColumns, log.segments.toReversed(), (it) => String(it.base_offset))
          : empty("No records"),
      ),
      card(
        "Groups",
        groups_omitted > 0 && more,
        groups.length
          ? table(groupColumns, groups, (it) => it.group)
          : empty("No group has committed here"),
      ),
    ),
  ];
}
