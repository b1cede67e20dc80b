// Asks before anything is changed, and stays open with the broker's words if that is refused.

import { Refusal } from "../api.js";
import { refresh } from "../route.js";
import { h, render } from "./dom.js";
import { capitalised } from "./format.js";
import { notice, prose } from "./widgets.js";

/** @import { Overview } from "../replies.js" */
/** @import { Content } from "./dom.js" */

/**
 * @typedef {object} Question
 * @property {string} title
 * @property {string} verb
 * @property {Content} body
 * @property {(form: FormData) => Promise<void>} act
 */

const UNANSWERED =
  "The broker did not answer. Look whether it has made the change, before you try again.";

const dialog = /** @type {HTMLDialogElement} */ (document.querySelector("dialog"));

/** @type {Question | undefined} */
let asked;

/**
 * A button that opens a dialog, unless the broker takes no changes.
 * @param {string} title
 * @param {Overview} overview
 * @param {() => Question} question
 */
export function action(title, { read_only }, question, look = "plain") {
  const attributes = { type: "button", disabled: read_only !== null, title: read_only };
  return h(`button.${look}`, { ...attributes, onclick: () => ask(question()) }, title);
}

/** @param {Question} question */
function ask(question) {
  asked = question;
  render(dialog);
  draw(question, {});
  dialog.showModal();
}

/**
 * @param {Question} question
 * @param {{ isBusy?: boolean, refusal?: string }} state
 */
function draw(question, { isBusy, refusal }) {
  /** @param {SubmitEvent & { target: HTMLFormElement }} event */
  const onsubmit = (event) => {
    event.preventDefault();
    if (!isBusy) void carryOut(question, new FormData(event.target));
  };
  const buttons = [
    h("button.plain", { type: "button", onclick: () => dialog.close() }, "Cancel"),
    h("button.primary", { type: "submit", "aria-disabled": isBusy && "true" }, question.verb),
  ];
  const form = h(
    "form",
    { onsubmit },
    h("h2", { id: "dialog-title" }, question.title),
    question.body,
    h("div", { role: "alert" }, refusal && notice("bad", prose(capitalised(refusal)))),
    h("div.actions", {}, buttons),
  );
  render(dialog, form);
}

/**
 * @param {Question} question
 * @param {FormData} form
 */
async function carryOut(question, form) {
  draw(question, { isBusy: true });
  try {
    await question.act(form);
    if (asked === question) dialog.close();
  } catch (error) {
    // A refusal is not lost, even if the dialog has been closed meanwhile.
    draw(question, { refusal: error instanceof Refusal ? error.message : UNANSWERED });
    asked = question;
    if (!dialog.open) dialog.showModal();
    dialog.querySelector("[role=alert]")?.scrollIntoView({ block: "nearest" });
  }
  refresh();
}
