// What surrounds every view: the menu, the verdict, and word of a broker that is away or new.

import { here, href, refresh } from "./route.js";
import { h, render } from "./ui/dom.js";
import { count, timeOfDay } from "./ui/format.js";
import { inert } from "./ui/inert.js";
import { badge, notice, prose, tabs } from "./ui/widgets.js";
import { worstTone } from "./views/problems.js";

/** @import { Overview } from "./replies.js" */
/** @import { Tone } from "./ui/widgets.js" */

/**
 * @typedef {object} Contact
 * @property {Overview} [overview] The latest that has arrived.
 * @property {string} [failure] Why no later one has.
 * @property {boolean} [hasRestarted] Since the page was opened, or the reader dismissed that.
 */

/** A title, and the views under it. */
const MENU = Object.entries({
  Overview: [""],
  Topics: ["topics", "topic"],
  Partitions: ["partitions", "partition"],
  Groups: ["groups", "group"],
  Volumes: ["volumes"],
  Policies: ["policies"],
});

const header = /** @type {HTMLElement} */ (document.querySelector("header"));
const notices = /** @type {HTMLElement} */ (document.getElementById("notices"));

/** @param {Contact} contact */
export function showShell(contact) {
  const { view, params } = here();
  const [tone, verdict] = verdictOf(contact);
  const menu = tabs(
    "Main",
    MENU.map(([title, views]) => [title, href(views[0] ?? ""), views.includes(view)]),
  );
  const home = { href: href("") };
  render(
    header,
    h("a.brand", home, "Ottla"),
    menu,
    h("a.verdict", { ...home, "aria-live": "polite" }, badge(tone, verdict)),
  );
  render(notices, noticesOf(contact));
  document.body.classList.toggle("stale", contact.failure !== undefined);

  const subject = params.group ?? params.topic ?? MENU.find(([, it]) => it.includes(view))?.[0];
  const parts = [(tone === "warn" || tone === "bad") && verdict, subject, "Ottla"];
  document.title = inert(parts.filter(Boolean).join(" · "));
}

/**
 * @param {Contact} contact
 * @returns {[Tone, string]}
 */
function verdictOf({ overview, failure }) {
  if (failure) return ["bad", "Unreachable"];
  if (!overview) return ["plain", "Connecting"];
  const { problems } = overview;
  return [worstTone(problems), problems.length ? count(problems.length, "problem") : "Healthy"];
}

/** @param {Contact} contact */
function noticesOf(contact) {
  const { overview, failure, hasRestarted } = contact;
  if (failure) {
    const age = overview ? ` What you see is from ${timeOfDay(overview.time)}.` : "";
    const cause = prose(`: ${failure}.${age} The page keeps trying.`);
    return notice("bad", h("strong", {}, "The broker cannot be reached"), cause);
  }
  const dismiss = () => {
    contact.hasRestarted = false;
    refresh();
  };
  return (
    overview && [
      hasRestarted &&
        notice(
          "warn",
          h("strong", {}, `The broker restarted at ${timeOfDay(overview.started)}. `),
          "Its counters have begun anew. ",
          h("button.inline", { type: "button", onclick: dismiss }, "Dismiss"),
        ),
      overview.read_only !== null &&
        notice("plain", h("strong", {}, "Read-only"), prose(`: ${overview.read_only}.`)),
    ]
  );
}
