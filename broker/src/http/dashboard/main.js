// Shows the view that the address names, and keeps it fresh for as long as somebody can see it.

import { forget, get, Refusal, Silence } from "./api.js";
import { takeIn } from "./pulse.js";
import { here } from "./route.js";
import { showShell } from "./shell.js";
import { render } from "./ui/dom.js";
import { capitalised } from "./ui/format.js";
import { empty, link, prose } from "./ui/widgets.js";
import { groupsView, groupView } from "./views/groups.js";
import { overviewView } from "./views/overview.js";
import { partitionView } from "./views/partition.js";
import { partitionsView } from "./views/partitions.js";
import { policiesView } from "./views/policies.js";
import { topicView } from "./views/topic.js";
import { topicsView } from "./views/topics.js";
import { volumesView } from "./views/volumes.js";

/** @import { Overview } from "./replies.js" */
/** @import { Params } from "./route.js" */
/** @import { Contact } from "./shell.js" */
/** @import { Content } from "./ui/dom.js" */
/** @typedef {(params: Params, overview: Overview) => Promise<Content>} View */

/** @type {Map<string, View>} */
const VIEWS = new Map([
  ["", overviewView],
  ["topics", topicsView],
  ["topic", topicView],
  ["partitions", partitionsView],
  ["partition", partitionView],
  ["groups", groupsView],
  ["group", groupView],
  ["volumes", volumesView],
  ["policies", policiesView],
]);

const PAUSE_MS_MIN = 2000;
const PAUSE_MS_MAX = 10_000;
/** A broker that is slow to answer is asked less often. */
const PAUSE_PER_WAIT = 5;

const main = /** @type {HTMLElement} */ (document.querySelector("main"));

/** @type {Contact} */
const contact = {};
let [turn, timer, shownView] = [0, 0, here().view];

async function takeTurn() {
  clearTimeout(timer);
  const [ownTurn, began] = [++turn, performance.now()];
  const isFirst = contact.overview === undefined;
  const isOvertaken = () => ownTurn !== turn;
  showShell(contact);
  try {
    // Clicking and typing ask for no more overviews than sitting still does.
    const overview = /** @type {Overview} */ (await get("overview", {}, contact.failure ? 0 : 900));
    if (isOvertaken()) return;
    note(overview);
    showShell(contact);
    const contents = await look(overview);
    if (isOvertaken()) return;
    show(contents);
  } catch (error) {
    if (isOvertaken()) return;
    if (error instanceof Refusal || error instanceof Silence) contact.failure = error.message;
    else reportError(error);
    if (here().view !== shownView) show([]);
  }
  showShell(contact);
  main.removeAttribute("aria-busy");
  const pauseMs = Math.max((performance.now() - began) * PAUSE_PER_WAIT, PAUSE_MS_MIN);
  // Rates take two overviews.
  const nextMs = isFirst && !contact.failure ? 1000 : Math.min(pauseMs, PAUSE_MS_MAX);
  timer = setTimeout(() => document.hidden || takeTurn(), nextMs);
}

/** @param {Overview} overview */
function note(overview) {
  const kinds = (/** @type {Overview | undefined} */ it) =>
    it?.problems.map((it) => it.kind).join();
  const hasRestarted = takeIn(overview);
  if (hasRestarted || kinds(overview) !== kinds(contact.overview ?? overview)) forget();
  Object.assign(contact, { overview, failure: undefined });
  contact.hasRestarted ||= hasRestarted;
}

/** @param {Overview} overview */
async function look(overview) {
  const { view, params } = here();
  const home = [" ", link("", {}, "Go to the overview")];
  try {
    return (await VIEWS.get(view)?.(params, overview)) ?? empty("There is no such page", home);
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    return empty("This cannot be shown", prose(`${capitalised(error.message)}.`), home);
  }
}

/** @param {Content} contents */
function show(contents) {
  const isNew = here().view !== shownView;
  shownView = here().view;
  if (isNew) render(main);
  render(main, contents);
  if (isNew) {
    scrollTo(0, 0);
    main.focus({ preventScroll: true });
  }
}

addEventListener("hashchange", () => {
  main.setAttribute("aria-busy", "true");
  void takeTurn();
});
document.addEventListener("visibilitychange", () => document.hidden || takeTurn());
void takeTurn();
