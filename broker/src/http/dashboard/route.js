// All that selects what is shown is in the address, as `#/VIEW?QUERY`, so that it can be shared.

/** @typedef {Record<string, string | number | bigint | boolean | null | undefined>} Query */
/** @typedef {Record<string, string | undefined>} Params */

/** @returns {{ view: string, params: Params }} */
export function here() {
  const [, view = "", query] = /^#\/([^?]*)(.*)$/.exec(location.hash) ?? [];
  return { view, params: Object.fromEntries(new URLSearchParams(query)) };
}

/** @param {Query} query */
export function queryOf(query) {
  const given = Object.entries(query).filter(([, value]) => value !== undefined && value !== null);
  const text = new URLSearchParams(given.map(([name, value]) => [name, String(value)])).toString();
  return text && `?${text}`;
}

/**
 * @param {string} view
 * @param {Query} query
 */
export function href(view, query = {}) {
  return `#/${view}${queryOf(query)}`;
}

/**
 * The present address, with some of its query changed.
 * @param {Query} changes
 */
export function hrefWith(changes) {
  const { view, params } = here();
  return href(view, { ...params, ...changes });
}

/**
 * Goes there without a step in the browser's history, as suits typing.
 * @param {Query} changes
 */
export function amend(changes) {
  location.replace(hrefWith(changes));
}

/** Shows the present address anew, without waiting for the next turn. */
export function refresh() {
  dispatchEvent(new HashChangeEvent("hashchange"));
}
