// One topic: its partitions, its records, the groups that read it, and its configs.

import { get, Refusal } from "../api.js";
import { href } from "../route.js";
import { h } from "../ui/dom.js";
import { count, duration, rate, size, whole } from "../ui/format.js";
import { table } from "../ui/table.js";
import { card, code, heading, link, muted, stats, tabs } from "../ui/widgets.js";
import { groupsCard } from "./groups.js";
import { partitionsCard } from "./partitions.js";
import { recordsCard } from "./records.js";
import { sizeIn, topicHealth, topicTags } from "./topics.js";

/** @import { View } from "../main.js" */
/** @import { Config, TopicDetails } from "../replies.js" */
/** @import { Content } from "../ui/dom.js" */
/** @import { Column } from "../ui/table.js" */

const TABS = ["Partitions", "Records", "Groups", "Configs"];
const SOURCES = ["topic", "broker", "default"];

/** @type {Column<Config>[]} */
const CONFIG_COLUMNS = [
  { title: "Config", cell: (it) => (it.source === "topic" ? h("strong", {}, it.name) : it.name) },
  { title: "Value", look: "text", cell: (it) => [code(it.value), " ", muted(inUnits(it))] },
  { title: "Set by", cell: (it) => (it.source === "default" ? muted("default") : it.source) },
];

/** @type {View} */
export async function topicView(params) {
  const { topic = "", tab = "partitions" } = params;
  if (/^\.{0,2}$/.test(topic)) throw new Refusal("there is no such topic");
  /** @type {TopicDetails} */
  const details = await get(`topics/${encodeURIComponent(topic)}`);
  const { local, both, remote } = details.storage;
  /** @param {typeof both} only @returns {[Content, Content]} */
  const held = (only) => [
    sizeIn(details, only.bytes + both.bytes),
    details.offline_partitions === 0 && count(only.segments + both.segments, "segment"),
  ];
  const contents = () => {
    if (tab === "records") return recordsCard(details, params);
    if (tab === "groups") return groupsCard({ topic });
    return tab === "configs" ? configsCard(details.configs) : partitionsCard({ topic }, "name");
  };
  return [
    heading(
      [link("topics", {}, "Topics"), muted(" / "), topic],
      [topicTags(details), topicHealth(details)],
    ),
    stats([
      [
        "Partitions",
        whole(details.partitions),
        `${count(details.replication_factor, "replica")} each`,
      ],
      ["On disk", ...held(local)],
      ["In the tier", ...held(remote)],
      ["Produced", rate(details.bytes_in_per_second), "over ten seconds"],
      ["Consumed", rate(details.bytes_out_per_second), "over ten seconds"],
    ]),
    tabs(
      "Topic",
      TABS.map((title) => {
        const name = title.toLowerCase();
        return [title, href("topic", { topic, tab: name }), tab === name];
      }),
    ),
    await contents(),
  ];
}

/** @param {Config[]} configs */
function configsCard(configs) {
  const rank = (/** @type {Config} */ it) => SOURCES.indexOf(it.source);
  const sorted = configs.toSorted((a, b) => rank(a) - rank(b) || a.name.localeCompare(b.name));
  const remark = muted("Change them with ", code("kafka-configs --alter"));
  return card(
    "Configs",
    remark,
    table(CONFIG_COLUMNS, sorted, (it) => it.name),
  );
}

/** @param {Config} config */
function inUnits({ name, value }) {
  const number = Number(value);
  if (!Number.isSafeInteger(number) || number < 1000) return "";
  return name.endsWith(".ms") ? duration(number) : name.endsWith(".bytes") ? size(number) : "";
}
