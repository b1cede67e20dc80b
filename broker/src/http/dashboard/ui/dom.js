// Views describe elements, and `render` changes only what differs from that. So a refresh keeps the
// focus, the selection, the scroll position and what has been typed or opened.
//
// This is the only way by which anything reaches the page, and it takes strings only as inert text.

import { inert, splitHidden } from "./inert.js";

/** @typedef {(event: any) => void} Listener */
/** @typedef {Record<string, string | number | boolean | null | undefined | Listener>} Attributes */
/** @typedef {{ tag: string, attributes: Attributes, children: (Shape | string)[] }} Shape */
/** @typedef {Shape | string | number | bigint | false | null | undefined | Contents} Content */
/** @typedef {Content[]} Contents */

const SVG_TAGS = new Set(["svg", "path"]);
/** In one string. Beyond it they are still spelled out, but get no element each. */
const MARKED_ESCAPES_MAX = 32;

/** @type {WeakMap<Node, Shape>} */
const shapes = new WeakMap();

/**
 * A `key` among the attributes lets an element follow its data to another place among its siblings.
 * @param {string} selector A tag and its classes, as in `td.number`.
 * @param {Attributes} attributes
 * @param {Contents} contents
 * @returns {Shape}
 */
export function h(selector, attributes = {}, ...contents) {
  const [tag = "div", ...classes] = selector.split(".");
  const all = classes.length ? { class: classes.join(" "), ...attributes } : attributes;
  return { tag, attributes: all, children: flatten(contents) };
}

/**
 * @param {Element} parent
 * @param {Contents} contents
 */
export function render(parent, ...contents) {
  const focused = document.activeElement;
  patchChildren(parent, flatten(contents));
  if (focused instanceof HTMLElement && focused !== document.activeElement) {
    focused.focus({ preventScroll: true });
  }
}

/**
 * @param {Content} content
 * @returns {(Shape | string)[]}
 */
function flatten(content) {
  if (Array.isArray(content)) return content.flatMap(flatten);
  if (content === false || content === null || content === undefined) return [];
  if (typeof content === "object") return [content];
  const parts = splitHidden(String(content));
  if (parts.length > 2 * MARKED_ESCAPES_MAX) return [parts.join("")];
  return parts.map((part, index) => (index % 2 ? h("span.escape", {}, part) : part));
}

/** @param {Shape | string | undefined} shape */
function kindOf(shape) {
  if (typeof shape !== "object") return "text";
  return `${shape.tag} ${shape.attributes.key ?? String(shape.attributes.class).split(" ")[0]}`;
}

/**
 * @param {Element} parent
 * @param {(Shape | string)[]} children
 */
function patchChildren(parent, children) {
  /** @type {Map<string, ChildNode[]>} */
  const spare = new Map();
  for (const node of [...parent.childNodes].reverse()) {
    const kind = node instanceof Text || shapes.has(node) ? kindOf(shapes.get(node)) : "";
    spare
      .set(kind, spare.get(kind) ?? [])
      .get(kind)
      ?.push(node);
  }
  const reused = children.map((child) => spare.get(kindOf(child))?.pop());
  for (const node of [...spare.values()].flat()) node.remove();

  let next = parent.firstChild;
  children.forEach((child, index) => {
    const node = reused[index] ?? create(child);
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
    if (typeof child === "object") patch(/** @type {HTMLElement} */ (node), child);
    else if (node.nodeValue !== child) node.nodeValue = child;
  });
}

/** @param {Shape | string} shape */
function create(shape) {
  if (typeof shape === "string") return document.createTextNode("");
  const isSvg = SVG_TAGS.has(shape.tag);
  return isSvg
    ? document.createElementNS("http://www.w3.org/2000/svg", shape.tag)
    : document.createElement(shape.tag);
}

/**
 * @param {HTMLElement} element
 * @param {Shape} shape
 */
function patch(element, shape) {
  const before = shapes.get(element)?.attributes ?? {};
  shapes.set(element, shape);
  patchChildren(element, shape.children);
  for (const name of Object.keys({ ...before, ...shape.attributes })) {
    const value = shape.attributes[name];
    if (value !== before[name] && name !== "key") assign(element, name, value);
  }
}

/**
 * @param {HTMLElement} element
 * @param {string} name
 * @param {Attributes[string]} value
 */
function assign(element, name, value) {
  if (name.startsWith("on")) {
    Object.assign(element, { [name]: value });
  } else if (name === "style") {
    // The Content-Security-Policy forbids the attribute, and allows this.
    element.style.cssText = String(value ?? "");
  } else if (name === "value") {
    const isBeingTyped = element === document.activeElement && element instanceof HTMLInputElement;
    if (!isBeingTyped) Object.assign(element, { value: value ?? "" });
  } else if (name === "checked") {
    Object.assign(element, { checked: value });
  } else if (value === false || value === null || value === undefined) {
    element.removeAttribute(name);
  } else {
    element.setAttribute(name, value === true ? "" : inert(String(value)));
  }
}
