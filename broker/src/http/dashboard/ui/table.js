// Tables, and the searching, sorting and paging of those that the broker serves a page at a time.

import { amend, here, hrefWith } from "../route.js";
import { h } from "./dom.js";
import { whole } from "./format.js";
import { empty } from "./widgets.js";

/** @import { Page } from "../replies.js" */
/** @import { Content } from "./dom.js" */

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} title
 * @property {(row: Row) => Content} cell
 * @property {string} [look] Classes: `number`, `wide`, or `extra` for what narrow screens lack.
 * @property {string} [sort] The broker's name for its order, with `-` if the most comes first.
 */

/** @typedef {{ search?: string, sort: string, skip: number, limit: number }} Paging */

const TYPING_PAUSE_MS = 200;

let typing = 0;

/**
 * What the address asks of the view's list.
 * @param {string} sort
 * @returns {Paging}
 */
export function paging(sort, limit = 50) {
  const { params } = here();
  const skip = /^\d{1,9}$/.test(params.skip ?? "") ? Number(params.skip) : 0;
  return { search: params.search, sort: params.sort ?? sort, skip, limit };
}

/** @param {string} label */
export function searchBox(label, name = "search") {
  const { view, params } = here();
  /** @param {{ target: HTMLInputElement }} event */
  const oninput = ({ target }) => {
    clearTimeout(typing);
    const search = () =>
      here().view === view && amend({ [name]: target.value || null, skip: null });
    typing = setTimeout(search, TYPING_PAUSE_MS);
  };
  const value = params[name] ?? "";
  const words = { "aria-label": label, placeholder: label, spellcheck: "false" };
  return h("input", { key: name, type: "search", value, oninput, ...words });
}

/**
 * @template Row
 * @param {Column<Row>[]} columns
 * @param {Row[]} rows
 * @param {(row: Row) => string} keyOf
 * @param {string} [sort] The present order, if the reader may choose another.
 */
export function table(columns, rows, keyOf, sort) {
  const cells = (/** @type {Row} */ row) =>
    columns.map(({ look, cell }) => h("td", { class: look }, cell(row)));
  const titles = columns.map((column) => title(column, sort));
  const body = rows.map((row) => h("tr", { key: keyOf(row) }, cells(row)));
  const parts = [h("thead", {}, h("tr", {}, titles)), h("tbody", {}, body)];
  return h("div.scrolling", {}, h("table", {}, parts));
}

/**
 * @template Row
 * @param {Column<Row>[]} columns
 * @param {Page<Row>} page
 * @param {(row: Row) => string} keyOf
 * @param {Paging} paging
 * @param {Content} ifEmpty
 */
export function pagedTable(columns, { total, items }, keyOf, paging, ifEmpty) {
  if (total === 0) {
    return paging.search ? empty("Nothing matches", `No name has “${paging.search}”.`) : ifEmpty;
  }
  return [table(columns, items, keyOf, paging.sort), pager(total, items.length, paging)];
}

/**
 * A link that stays in its place, and keeps the focus, when it leads nowhere.
 * @param {string} title
 * @param {string | false} href
 */
export function step(title, href) {
  return h(
    "a.button",
    { href, role: "link", tabindex: 0, "aria-disabled": !href && "true" },
    title,
  );
}

/**
 * @template Row
 * @param {Column<Row>} column
 * @param {string} [present]
 */
function title({ title, look, sort }, present) {
  if (!sort || !present) return h("th", { scope: "col", class: look }, title);
  const order = sort.replace("-", "");
  const direction = { [order]: "ascending", [`-${order}`]: "descending" }[present];
  const next = direction ? (present === order ? `-${order}` : order) : sort;
  const link = h("a", { href: hrefWith({ sort: next, skip: null }) }, title);
  return h("th", { scope: "col", class: look, "aria-sort": direction }, link);
}

/**
 * @param {number} total
 * @param {number} shown
 * @param {Paging} paging
 */
function pager(total, shown, { skip, limit }) {
  if (skip === 0 && shown === total) return null;
  const last = Math.floor((total - 1) / limit) * limit;
  const to = (/** @type {number} */ at) =>
    hrefWith({ skip: Math.min(Math.max(at, 0), last) || null });
  const range = shown ? `${whole(skip + 1)}–${whole(skip + shown)}` : "None";
  return h(
    "nav.pager",
    { "aria-label": "Pages" },
    h("span", {}, `${range} of ${whole(total)}`),
    step("First", skip > 0 && to(0)),
    step("Previous", skip > 0 && to(skip - limit)),
    step("Next", skip + limit < total && to(skip + limit)),
    step("Last", skip + limit < total && to(last)),
  );
}
