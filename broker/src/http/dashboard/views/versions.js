// A policy's versions, and the two steps between them: promoting a shadow, and rolling back.

import { get, post, Refusal } from "../api.js";
import { action } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { count } from "../ui/format.js";
import { code, facts, notice } from "../ui/widgets.js";

/** @import { Overview, Policy, Version } from "../replies.js" */
/** @import { Content } from "../ui/dom.js" */

/** @param {string} hash */
export const hashOf = (hash) => h("code", { title: hash }, hash.slice(0, 12));

/**
 * @param {Version} version
 * @returns {([string, Content] | false)[]}
 */
export function describeVersion({ module, decisions, topics, parameters }) {
  const each = Object.entries(parameters).map(([name, value]) => [code(`${name}=${value}`), " "]);
  return [
    ["Version", [hashOf(module), ` decides ${decisions.join(", ")}`]],
    ["Topics", topics ? code(topics) : "those that name it"],
    each.length > 0 && ["Parameters", each],
  ];
}

/**
 * @param {Policy} shadow
 * @param {Policy | undefined} active
 * @param {Overview} overview
 */
export function promoteButton(shadow, active, overview) {
  const { name, version, disagreements, calls } = shadow;
  if (!version) return null;
  const replaced = active?.version
    ? "in place of the active version, to which you can roll back"
    : "for the first time";
  const question = () => ({
    title: `Promote ${name}?`,
    verb: "Promote",
    body: [
      h("p", {}, `This shadow will decide, ${replaced}.`),
      facts([
        ...describeVersion(version),
        ["So far", `${count(disagreements, "disagreement")} in ${count(calls, "call")}`],
      ]),
      deletes(version),
    ],
    act: () => take(shadow, "promote"),
  });
  return action("Promote", overview, question, "primary");
}

/**
 * @param {Policy} active
 * @param {Overview} overview
 */
export function rollBackButton(active, overview) {
  const [previous] = active.earlier;
  if (!active.version) return null;
  const question = () => ({
    title: `Roll back ${active.name}?`,
    verb: "Roll back",
    body: previous
      ? [
          h("p", {}, "The active version is dropped, and this one decides again."),
          facts(describeVersion(previous)),
          deletes(previous),
        ]
      : notice(
          "warn",
          "It has no earlier version, so it will be unloaded. Other policies or the defaults then decide for its topics, and may delete what it has kept.",
        ),
    act: () => take(active, "rollback"),
  });
  return action("Roll back", overview, question);
}

/** @param {Version} version */
function deletes({ decisions }) {
  return (
    decisions.includes("retention") &&
    notice("warn", "It may delete records at the next retention pass.")
  );
}

/**
 * What is confirmed is the version that was shown, however long the question has stood.
 * @param {Policy} shown
 * @param {"promote" | "rollback"} step
 */
async function take({ name, mode, version }, step) {
  /** @type {Policy[]} */
  const all = await get("policies");
  const present = all.find((it) => it.name === name && it.mode === mode)?.version;
  if (present && JSON.stringify(present) !== JSON.stringify(version)) {
    throw new Refusal("another version has been loaded meanwhile; cancel, and look at that first");
  }
  await post(`policies/${encodeURIComponent(name)}/${step}`, {});
}
