// The small things that several views are made of.

import { now } from "../pulse.js";
import { amend, here, href } from "../route.js";
import { h } from "./dom.js";
import { duration, moment, rate } from "./format.js";

/** @import { Query } from "../route.js" */
/** @import { Content, Contents } from "./dom.js" */
/** @typedef {"good" | "warn" | "bad" | "plain"} Tone */

/**
 * Each tone has a shape of its own, besides its colour.
 * @param {Tone} tone
 * @param {Content} text
 */
export const badge = (tone, text) => h(`span.badge.${tone}`, {}, text);

/** @param {Contents} contents */
export const muted = (...contents) => h("span.muted", {}, contents);

/** @param {Contents} contents */
export const code = (...contents) => h("code", {}, contents);

/**
 * The broker's messages have their commands between backticks.
 * @param {string} message
 */
export const prose = (message) => message.split("`").map((it, at) => (at % 2 ? code(it) : it));

/** @param {number} bytes */
export const flow = (bytes) => (bytes ? rate(bytes) : muted("–"));

/** @param {number | null} time */
export function ago(time) {
  if (time === null) return muted("never");
  const age = now() - time;
  return h("time", { title: moment(time) }, age < 1000 ? "just now" : `${duration(age)} ago`);
}

/**
 * @param {string} view
 * @param {Query} query
 * @param {Contents} contents
 */
export const link = (view, query, ...contents) => h("a", { href: href(view, query) }, contents);

/** @param {string} group */
export const groupLink = (group) =>
  h("a.name", { href: href("group", { group }), title: group }, group || muted("(no name)"));

/** @param {{ topic: string, partition: number | null }} place */
export function partitionLink({ topic, partition }) {
  if (partition === null) return h("a.name", { href: href("topic", { topic }) }, topic);
  const attributes = { href: href("partition", { topic, partition }), title: topic };
  return h("a", attributes, h("span.name", {}, topic), `-${partition}`);
}

/**
 * @param {Content} title
 * @param {Content} [beside]
 * @param {Content} [actions]
 */
export function heading(title, beside, actions) {
  return h("div.heading", {}, h("h1", {}, title), beside, h("div.actions", {}, actions));
}

/**
 * @param {string} title
 * @param {Content} tools
 * @param {Contents} contents
 */
export function card(title, tools, ...contents) {
  const head = h("div.card-head", {}, h("h2", {}, title), h("div.actions", {}, tools));
  return h("section.card", { key: title, "aria-label": title }, head, contents);
}

/**
 * @param {string} title
 * @param {Contents} advice
 */
export function empty(title, ...advice) {
  return h("div.empty", {}, h("strong", {}, title), h("p", {}, advice));
}

/**
 * @param {Tone} tone
 * @param {Contents} contents
 */
export function notice(tone, ...contents) {
  return h(`div.notice.${tone}`, {}, h("div", {}, contents));
}

/** @param {([string, Content, Content?] | false)[]} figures A label, a value and a remark. */
export function stats(figures) {
  const each = figures.filter((it) => it !== false);
  const stat = (/** @type {(typeof each)[0]} */ [label, value, remark]) =>
    h("div", {}, h("dt", {}, label), h("dd", {}, value, remark && h("small", {}, remark)));
  return h("dl.stats", {}, each.map(stat));
}

/** @param {([string, Content] | false)[]} rows */
export function facts(rows) {
  const each = rows.filter((it) => it !== false);
  return h(
    "dl.facts",
    {},
    each.map(([key, value]) => h("div", { key }, h("dt", {}, key), h("dd", {}, value))),
  );
}

/**
 * @param {string} label
 * @param {[string, string, boolean][]} all A title, an address, and whether it is the present one.
 */
export function tabs(label, all) {
  const tab = (/** @type {(typeof all)[0]} */ [title, href, isHere]) =>
    h("a", { href, "aria-current": isHere && "page" }, title);
  return h("nav.tabs", { "aria-label": label }, all.map(tab));
}

/**
 * Chooses the value of one part of the address. An empty one stands for none.
 * @param {string} name
 * @param {string} label
 * @param {[string, string][]} options Values and titles.
 */
export function choice(name, label, options) {
  const value = here().params[name] ?? "";
  /** @param {{ target: HTMLSelectElement }} event */
  const onchange = ({ target }) => amend({ [name]: target.value || null, skip: null });
  const all = options.map(([value, title]) => h("option", { key: value, value }, title));
  return h("select", { key: name, "aria-label": label, value, onchange }, all);
}
