// The form that creates a topic. It leaves every check to the broker, which has the rules.

import { post, Refusal } from "../api.js";
import { href } from "../route.js";
import { action } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { code, empty } from "../ui/widgets.js";

/** @import { Overview, Volume } from "../replies.js" */
/** @import { Attributes, Content } from "../ui/dom.js" */

const TIMES = { seconds: 1000, minutes: 60_000, hours: 3_600_000, days: 86_400_000 };
const SIZES = { MiB: 2 ** 20, GiB: 2 ** 30 };
const UNIT = "unit of ";

/** @param {Overview} overview */
export function newTopicButton(overview) {
  const question = () => ({
    title: "New topic",
    verb: "Create",
    body: form(overview),
    act: create,
  });
  return action("New topic", overview, question, "primary");
}

/** @param {Volume[]} volumes */
export function noTopics([first]) {
  const address = first ? `${first.host}:${first.port}` : "the broker";
  return empty("No topics yet", "Create one here, or point a Kafka client at ", code(address), ".");
}

/** @param {Overview} overview */
function form({ topic_defaults: defaults, tier }) {
  const whole = (/** @type {number} */ placeholder) => ({ type: "number", min: 1, placeholder });
  const cleanup = [
    h("option", { value: "" }, "As the broker is set"),
    h("option", { value: "delete" }, "Delete old records"),
    h("option", { value: "compact" }, "Compact by key"),
  ];
  const where = tier.is_default
    ? "The tier is a folder in the data directory, so only a topic with one replica leaves the disk."
    : `The tier is ${tier.location}. A topic that is not tiered is not backed up either.`;
  const tiered = h("input", { type: "checkbox", name: "tiered", checked: defaults.tiered });
  const more = { name: "more", rows: 3, placeholder: "min.insync.replicas=2", spellcheck: "false" };
  return [
    field("Name", { name: "topic", required: true, autocomplete: "off", spellcheck: "false" }),
    h(
      "div.fields",
      {},
      field("Partitions", { name: "partitions", ...whole(defaults.partitions) }),
      field("Replicas", { name: "replication_factor", ...whole(defaults.replication_factor) }),
      labelled("Cleanup", h("select", { name: "cleanup.policy" }, cleanup)),
      amount("Keep for", "retention.ms", TIMES, "days"),
      amount("Close a segment at", "segment.bytes", SIZES, "MiB"),
      amount("Close a segment after", "segment.ms", TIMES, "hours"),
    ),
    h(
      "fieldset.tier",
      {},
      h("label.check", {}, tiered, "Upload closed segments to the tier"),
      h("p.muted", {}, where),
      h(
        "div.fields",
        {},
        amount("Keep on disk for", "local.retention.ms", TIMES, "hours"),
        amount("Keep on disk up to", "local.retention.bytes", SIZES, "GiB"),
      ),
    ),
    h(
      "details",
      {},
      h("summary", {}, "Other configs"),
      labelled("One NAME=VALUE a line", h("textarea", more)),
    ),
  ];
}

/**
 * @param {string} label
 * @param {Content} control
 */
function labelled(label, control) {
  return h("label.field", {}, h("span", {}, label), control);
}

/**
 * @param {string} label
 * @param {Attributes} attributes
 */
function field(label, attributes) {
  return labelled(label, h("input", attributes));
}

/**
 * @param {string} label
 * @param {string} config
 * @param {Record<string, number>} units
 * @param {string} usual
 */
function amount(label, config, units, usual) {
  const options = Object.entries(units).map(([unit, value]) =>
    h("option", { value, selected: unit === usual }, unit),
  );
  const number = { name: config, type: "number", min: 0, step: "any", placeholder: "default" };
  const unit = h("select", { name: UNIT + config, "aria-label": `Unit of ${config}` }, options);
  return h("div.amount", { title: config }, field(label, number), unit);
}

/** @param {FormData} form */
async function create(form) {
  const text = (/** @type {string} */ name) => String(form.get(name) ?? "").trim();
  const [topic, cleanup] = [text("topic"), text("cleanup.policy")];
  const isTiered = form.has("tiered") && cleanup !== "compact";

  /** @type {Map<string, string>} */
  const configs = new Map(cleanup ? [["cleanup.policy", cleanup]] : []);
  // A compacted topic is never tiered, and saying so would take it out of the backup.
  if (cleanup !== "compact") configs.set("remote.storage.enable", String(isTiered));
  for (const name of form.keys()) {
    const isAmount = form.has(UNIT + name) && text(name) !== "";
    if (isAmount && (isTiered || !name.startsWith("local."))) {
      configs.set(name, String(Math.round(Number(text(name)) * Number(text(UNIT + name)))));
    }
  }
  for (const line of text("more")
    .split("\n")
    .filter((it) => it.trim())) {
    const [, name, value] = /^([^=]+)=(.*)$/.exec(line.trim()) ?? [];
    if (!name) throw new Refusal(`write “${line}” as NAME=VALUE`);
    configs.set(name.trim(), value?.trim() ?? "");
  }

  const [partitions, replication_factor] = ["partitions", "replication_factor"].map((name) =>
    text(name) ? Number(text(name)) : null,
  );
  await post(
    "topics",
    {},
    { topic, partitions, replication_factor, configs: Object.fromEntries(configs) },
  );
  location.assign(href("topic", { topic }));
}
