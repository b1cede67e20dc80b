// The volumes, rack by rack, with their space, traffic and replicas.

import { get } from "../api.js";
import { h } from "../ui/dom.js";
import { capitalised, count, rate, size, whole } from "../ui/format.js";
import { badge, card, code, facts, heading, link, muted, notice } from "../ui/widgets.js";

/** @import { View } from "../main.js" */
/** @import { Volume } from "../replies.js" */
/** @import { Column } from "../ui/table.js" */

const NEARLY_FULL = 0.9;

/** @type {Column<Volume>[]} */
export const VOLUME_COLUMNS = [
  { title: "Volume", cell: (it) => [it.id, " ", muted("in rack ", it.rack)] },
  { title: "State", cell: state },
  { title: "Space", look: "bar extra", cell: spaceBar },
  {
    title: "Free",
    look: "number",
    cell: (it) => (it.free_bytes === null ? muted("–") : size(it.free_bytes)),
  },
];

/** @type {View} */
export async function volumesView() {
  /** @type {Volume[]} */
  const volumes = await get("volumes");
  const racks = [...new Set(volumes.map((it) => it.rack))];
  const rack = (/** @type {string} */ key) =>
    h(
      "section.rack",
      { key, "aria-label": `Rack ${key}` },
      h("h2", {}, "Rack ", key),
      volumes.filter((it) => it.rack === key).map(volumeCard),
    );
  return [
    heading("Volumes", muted(`${whole(volumes.length)} in ${count(racks.length, "rack")}`)),
    h("div.racks", {}, racks.map(rack)),
  ];
}

/** @param {Volume} volume */
function volumeCard(volume) {
  const { id, used_bytes, free_bytes, capacity_bytes, replicas, leaders, out_of_sync } = volume;
  const isOnline = volume.state === "online";
  const troubled = (/** @type {string} */ text) =>
    link("partitions", { volume: id, troubled: true, sort: "-trouble" }, text);
  const remedy = [code(`ottla volume online ${id}`), " brings it back."];
  return card(
    `Volume ${id}`,
    state(volume),
    !isOnline &&
      notice(
        volume.reason ? "bad" : "warn",
        volume.reason && `${capitalised(volume.reason)}. `,
        remedy,
      ),
    facts([
      isOnline && [
        "Space",
        [spaceBar(volume), `${size(free_bytes ?? 0)} free of ${size(capacity_bytes ?? 0)}`],
      ],
      isOnline && ["Segments", size(used_bytes ?? 0)],
      [
        "Replicas",
        [
          link("partitions", { volume: id }, count(replicas, "partition")),
          `, leading ${whole(leaders)} `,
          volume.leaderless > 0 && [
            badge("bad", troubled(`${whole(volume.leaderless)} offline`)),
            " ",
          ],
          out_of_sync > 0 && badge("warn", troubled(`${whole(out_of_sync)} out of sync`)),
        ],
      ],
      isOnline && ["Written", rate(volume.bytes_in_per_second)],
      isOnline && ["Read", rate(volume.bytes_out_per_second)],
      ["Address", code(`${volume.host}:${volume.port}`)],
      ["Path", code(volume.path)],
    ]),
  );
}

/** @param {Volume} volume */
function fullness({ free_bytes, capacity_bytes }) {
  return capacity_bytes ? 1 - (free_bytes ?? 0) / capacity_bytes : 0;
}

/** @param {Volume} volume */
function state(volume) {
  if (volume.state === "failed") return badge("bad", "Failed");
  if (volume.state === "offline") return badge("warn", "Offline");
  const share = fullness(volume);
  return share < NEARLY_FULL
    ? badge("good", "Online")
    : badge("warn", `Online, ${Math.floor(100 * share)}% full`);
}

/** @param {Volume} volume */
function spaceBar(volume) {
  if (!volume.capacity_bytes) return null;
  const [taken, own] = [fullness(volume), (volume.used_bytes ?? 0) / volume.capacity_bytes];
  const label = `${whole(100 * taken)}% taken, ${whole(100 * own)}% by segments`;
  return h(
    "div.shares",
    { role: "img", "aria-label": label, title: label },
    h("i.segment.local", { style: `width: ${100 * own}%` }),
    h("i.segment.other", { style: `width: ${100 * Math.max(taken - own, 0)}%` }),
  );
}
