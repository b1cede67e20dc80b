// Each policy's version, cost and failures, where its shadow disagrees, and the ways to change it.

import { get } from "../api.js";
import { h } from "../ui/dom.js";
import { briefTime, capitalised, count, short, whole } from "../ui/format.js";
import { searchBox, table } from "../ui/table.js";
import * as ui from "../ui/widgets.js";
import { decisionsCard, describeVerdict } from "./decisions.js";
import { describeVersion, hashOf, promoteButton, rollBackButton } from "./versions.js";

/** @import { View } from "../main.js" */
/** @import { Difference, Overview, Policy } from "../replies.js" */
/** @import { Column } from "../ui/table.js" */

const { ago, badge, card, choice, code, empty, facts, heading, link, muted, notice, prose } = ui;

const DECISIONS = ["hotset", "retention", "compression", "placement"];

/** @type {Column<Policy>[]} */
export const POLICY_COLUMNS = [
  { title: "Policy", cell: ({ name }) => link("policies", { policy: name }, name) },
  { title: "State", cell: state },
  { title: "Decides", cell: (it) => it.version?.decisions.join(", ") },
  { title: "Version", look: "extra", cell: (it) => it.version && hashOf(it.version.module) },
  { title: "Topics", look: "number extra", cell: (it) => whole(it.topics) },
  { title: "Calls", look: "number extra", cell: (it) => whole(it.calls) },
  { title: "Cost of a call", look: "number", cell: cost },
  { title: "Failures", look: "number", cell: (it) => whole(it.failures) },
  {
    title: "Disagreements",
    look: "number",
    cell: (it) => (it.mode === "shadow" ? whole(it.disagreements) : muted("–")),
  },
];

/** @param {Policy} policy */
export const policyKey = ({ name, mode, version }) =>
  `${name} ${mode} ${name === "default" ? version?.decisions : ""}`;

/** @type {View} */
export async function policiesView({ policy, decision, topic }, overview) {
  /** @type {Policy[]} */
  const all = await get("policies");
  const names = [...new Set(all.map((it) => it.name))];
  const shown = all.filter((it) => !policy || it.name === policy);
  const own = names.filter((name) => name !== "default" && (!policy || name === policy));
  const defaults = shown.filter((it) => it.name === "default");
  /** @param {string} any @param {string[]} values @returns {[string, string][]} */
  const options = (any, values) => ["", ...values].map((it) => [it, it || any]);
  const filters = [
    choice("decision", "Decision", options("Any decision", DECISIONS)),
    searchBox("A topic's whole name", "topic"),
  ];
  return [
    heading("Policies", null, choice("policy", "Policy", options("All policies", names))),
    own.length > 0 &&
      h(
        "div.columns",
        {},
        own.map((name) => policyCard(name, shown, overview)),
      ),
    names.length === 1 &&
      empty(
        "Only the defaults",
        "Write one with ",
        code("ottla policy new"),
        ", and try it with ",
        code("ottla policy load --shadow"),
        ".",
      ),
    defaults.length > 0 &&
      card(
        "Defaults",
        muted("They decide where no other policy does"),
        table(POLICY_COLUMNS.slice(1, -1), defaults, policyKey),
      ),
    await decisionsCard({ policy, decision, topic }, filters),
  ];
}

/**
 * @param {string} name
 * @param {Policy[]} all
 * @param {Overview} overview
 */
function policyCard(name, all, overview) {
  const sides = all.filter((it) => it.name === name);
  const active = sides.find((it) => it.mode === "active");
  const side = (/** @type {Policy} */ it) => {
    const button =
      it.mode === "shadow" ? promoteButton(it, active, overview) : rollBackButton(it, overview);
    return h(
      "section.side",
      { key: it.mode, "aria-label": it.mode },
      h("div.card-head", {}, state(it), h("div.actions", {}, button)),
      troubles(it),
      it.version && facts([...describeVersion(it.version), ...record(it)]),
    );
  };
  return card(name, null, h("div.sides", {}, sides.map(side)));
}

/** @param {Policy} policy */
function troubles({ problem, paused_topics, latest_failure, state }) {
  const paused = `Nothing is deleted from ${count(paused_topics, "topic")} meanwhile.`;
  return [
    problem !== null &&
      notice("warn", prose(`${capitalised(problem)}. `), paused_topics > 0 && paused),
    latest_failure !== null &&
      notice(
        state === "failing" ? "bad" : "plain",
        h("strong", {}, "Latest failure: "),
        latest_failure,
      ),
  ];
}

/**
 * What it has done since it was loaded, or since the start.
 * @param {Policy} policy
 * @returns {Parameters<typeof facts>[0]}
 */
function record(policy) {
  const { version, topics, calls, failures, disagreements, latest_disagreement, earlier } = policy;
  return [
    ["Loaded", [ago(version?.loaded ?? null), version?.from_file && " from the policy directory"]],
    ["Calls", [whole(calls), muted(` about ${count(topics, "topic")}`)]],
    ["Failures", whole(failures)],
    ["Cost of a call", cost(policy)],
    earlier.length > 0 && ["Earlier", earlier.map((it) => [hashOf(it.module), " "])],
    policy.mode === "shadow" && ["Disagreements", whole(disagreements)],
    latest_disagreement !== null && ["The latest", difference(latest_disagreement)],
  ];
}

/** @param {Difference} difference */
function difference({ active, candidate, ...place }) {
  return [
    ui.partitionLink(place),
    h("p.answer", {}, h("span.tag", {}, "active"), h("span", {}, describeVerdict(active))),
    h("p.answer", {}, h("span.tag", {}, "shadow"), h("span", {}, describeVerdict(candidate))),
  ];
}

/** @param {Policy} policy */
function state({ state, mode, problem }) {
  const title = capitalised(mode);
  if (state === "failing") return badge("bad", `${title}, failing`);
  if (state === "unloaded") return badge("plain", "Unloaded");
  if (state !== "running") return badge("bad", capitalised(state));
  if (problem !== null) return badge("warn", `${title}, files rejected`);
  return badge(mode === "active" ? "good" : "plain", title);
}

/** @param {Policy} policy */
function cost({ calls, fuel, micros }) {
  if (calls === 0) return muted("–");
  return [
    briefTime(Number(micros) / calls),
    muted(` · ${short(Math.round(Number(fuel) / calls))} fuel`),
  ];
}
