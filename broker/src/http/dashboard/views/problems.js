// The first thing on the first screen: whether anything is wrong, what, and where to look.

import { href } from "../route.js";
import { h } from "../ui/dom.js";
import { capitalised, duration } from "../ui/format.js";
import { badge, prose } from "../ui/widgets.js";

/** @import { Overview, Problem } from "../replies.js" */

/** @type {[RegExp, string, string][]} Kinds of problem, and the view that tells more of them. */
const LEADS = [
  [/^volume_|^no_majority$/, "Volumes", href("volumes")],
  [/_partitions$/, "Partitions", href("partitions", { troubled: true, sort: "-trouble" })],
  [/^policy_|^retention_/, "Policies", href("policies")],
];

/** These leave a broker ready, although some of its partitions are not. */
const PARTIAL_OUTAGES = [
  "leaderless_partitions",
  "below_min_in_sync_partitions",
  "volume_full",
  "volume_stalled",
];

/** @param {Problem} problem */
function toneOf({ severity, kind }) {
  return severity === "degraded" && !PARTIAL_OUTAGES.includes(kind) ? "warn" : "bad";
}

/** @param {Problem[]} problems */
export function worstTone(problems) {
  if (problems.length === 0) return "good";
  return problems.some((it) => toneOf(it) === "bad") ? "bad" : "warn";
}

/** @param {Overview} overview */
export function problemsPanel({ problems, version, uptime_ms, cluster_id }) {
  const tone = worstTone(problems);
  const verdict = {
    good: "Nothing is wrong with the broker",
    warn: "Something needs a look",
    bad: "Clients are affected",
  }[tone];
  const worstFirst = ["bad", "warn"].flatMap((tone) =>
    problems.filter((it) => toneOf(it) === tone),
  );
  const about = `Ottla ${version} · up ${duration(uptime_ms)} · cluster ${cluster_id}`;
  return h(
    `section.card.problems.${tone}`,
    { "aria-label": "Problems" },
    h("div.card-head", {}, h("h1", {}, badge(tone, verdict)), h("span.muted", {}, about)),
    problems.length > 0 && h("ul", {}, worstFirst.map(describe)),
  );
}

/** @param {Problem} problem */
function describe(problem) {
  const [, title, href] = LEADS.find(([kinds]) => kinds.test(problem.kind)) ?? [];
  const [what, ...remedy] = problem.message.split("; ");
  return h(
    "li",
    {},
    badge(toneOf(problem), h("strong", {}, prose(capitalised(what ?? "")))),
    href && h("a", { href }, `${title} →`),
    remedy.length > 0 && h("p", {}, prose(`${capitalised(remedy.join("; "))}.`)),
    problem.detail !== null && h("p.detail", {}, problem.detail),
  );
}
