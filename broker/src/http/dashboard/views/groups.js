// Consumer groups and how far behind they are: all of them, and one by partition and by member.

import { get } from "../api.js";
import { href } from "../route.js";
import { h } from "../ui/dom.js";
import { count, whole } from "../ui/format.js";
import { pagedTable, paging, searchBox } from "../ui/table.js";
import * as ui from "../ui/widgets.js";
import { keyOf, lagOf } from "./partitions.js";

/** @import { View } from "../main.js" */
/** @import { Group, Member, Page, Position } from "../replies.js" */
/** @import { Query } from "../route.js" */
/** @import { Column } from "../ui/table.js" */

const { ago, badge, card, empty, groupLink, heading, link, muted, partitionLink, stats, tabs } = ui;

/** @type {Column<Group>[]} */
export const GROUP_COLUMNS = [
  { title: "Group", sort: "name", cell: (it) => groupLink(it.group) },
  { title: "State", cell: state },
  { title: "Members", look: "number", sort: "-members", cell: (it) => whole(it.members) },
  { title: "Partitions", look: "number extra", cell: (it) => whole(it.partitions) },
  {
    title: "Last commit",
    look: "number rate extra",
    sort: "-commit",
    cell: (it) => ago(it.last_commit),
  },
  { title: "Lag", look: "number rate", sort: "-lag", cell: totalLag },
];

/** @type {Column<Position>[]} */
const POSITION_COLUMNS = [
  { title: "Partition", sort: "name", cell: partitionLink },
  { title: "Client", cell: (it) => (it.client_id === null ? muted("none") : name(it.client_id)) },
  { title: "Next record", cell: whereabouts },
  { title: "Committed", look: "number", cell: toRecords },
  { title: "High watermark", look: "number extra", cell: (it) => it.high_watermark },
  {
    title: "Last commit",
    look: "number rate extra",
    sort: "-commit",
    cell: (it) => ago(it.last_commit),
  },
  { title: "Lag", look: "number rate", sort: "-lag", cell: (it) => lagOf(it.lag) },
];

/** @type {Column<Member>[]} */
const MEMBER_COLUMNS = [
  { title: "Client", sort: "name", cell: (it) => name(it.client_id) },
  { title: "Host", cell: (it) => it.client_host },
  {
    title: "Member",
    look: "text extra",
    cell: (it) => [it.member_id, it.instance_id && muted(` as ${it.instance_id}`)],
  },
  { title: "Partitions", look: "number", sort: "-partitions", cell: (it) => whole(it.partitions) },
];

/** @type {View} */
export async function groupsView(_, overview) {
  return [heading("Groups", muted(whole(overview.groups))), await groupsCard({})];
}

/** @param {Query} query */
export async function groupsCard(query) {
  const asked = paging("-lag");
  /** @type {Page<Group>} */
  const page = await get("groups", { ...query, ...asked });
  const list = pagedTable(GROUP_COLUMNS, page, (it) => it.group, asked, noGroups());
  return card(
    query.topic ? "Lag in this topic" : "Lag in records",
    searchBox("Find a group"),
    list,
  );
}

export function noGroups() {
  return empty("No groups yet", "One appears when a consumer joins it, or commits an offset.");
}

/** @type {View} */
export async function groupView({ group = "", tab }) {
  const showsMembers = tab === "members";
  /** @type {[Page<Group>, import("../ui/dom.js").Content]} */
  const [{ items }, list] = await Promise.all([
    get("groups", { group }),
    showsMembers ? membersCard(group) : positionsCard(group),
  ]);
  return items.map((it) => [
    heading([link("groups", {}, "Groups"), muted(" / "), h("bdi", {}, it.group)], state(it)),
    stats([
      ["Lag", totalLag(it), `in ${count(it.partitions, "partition")}`],
      ["Members", whole(it.members), `by the ${it.type} protocol`],
      ["Last commit", ago(it.last_commit)],
    ]),
    tabs("Group", [
      ["Positions", href("group", { group }), !showsMembers],
      ["Members", href("group", { group, tab: "members" }), showsMembers],
    ]),
    list,
  ]);
}

/** @param {string} group */
async function positionsCard(group) {
  const asked = paging("-lag");
  /** @type {Page<Position>} */
  const page = await get("positions", { group, ...asked });
  const ifEmpty = empty("It has committed nothing", "Lag is measured from committed offsets.");
  return card(
    "Positions",
    searchBox("Find a partition"),
    pagedTable(POSITION_COLUMNS, page, keyOf, asked, ifEmpty),
  );
}

/** @param {string} group */
async function membersCard(group) {
  const asked = paging("name");
  /** @type {Page<Member>} */
  const page = await get("members", { group, ...asked });
  const ifEmpty = empty(
    "It has no members",
    "Its consumers have left, or assign partitions themselves.",
  );
  const list = pagedTable(MEMBER_COLUMNS, page, (it) => it.member_id, asked, ifEmpty);
  return card("Members", searchBox("Find a client"), list);
}

/** @param {string} text */
function name(text) {
  return h("span.name", { title: text }, text);
}

/** @param {Group} group */
function state({ state }) {
  if (state === "Stable") return badge("good", state);
  return state === "Empty" ? badge("plain", "No members") : badge("warn", "Rebalancing");
}

/** @param {Group} group */
function totalLag({ lag, partitions, offline_partitions }) {
  if (offline_partitions === 0) return lagOf(partitions ? lag : null);
  if (offline_partitions === partitions) return muted("unknown");
  const title = `Without ${count(offline_partitions, "offline partition")}`;
  return h("span", { title }, `at least ${whole(lag)}`);
}

/** @param {Position} position */
function toRecords({ topic, partition, offset }) {
  return link("topic", { topic, tab: "records", partition, offset }, offset);
}

/** @param {Position} position */
function whereabouts({
  offset,
  log_start_offset: start,
  local_start_offset: local,
  high_watermark: end,
}) {
  if (start === null || local === null || end === null) return badge("bad", "Offline");
  if (offset < 0) return muted("–");
  if (offset < start) return badge("warn", "Deleted unread");
  if (offset > end) return badge("warn", "Past the end");
  if (offset >= end) return muted("Not written yet");
  return offset < local ? [h("i.swatch.remote"), "In the tier"] : [h("i.swatch.local"), "On disk"];
}
