// Makes visible what would otherwise hide in text, break its line or turn it around.

const HIDDEN = /([\p{Cc}\p{Cf}\p{Zl}\p{Zp}]+)/u;
const SHORT = new Map([
  ["\0", "\\0"],
  ["\t", "\\t"],
  ["\n", "\\n"],
  ["\r", "\\r"],
]);

/**
 * The parts at even places are as they were, and those between them are escapes.
 * @param {string} text
 */
export function splitHidden(text) {
  return text
    .split(HIDDEN)
    .map((part, index) => (index % 2 ? [...part].map(spell).join("") : part));
}

/** @param {string} text */
export function inert(text) {
  return splitHidden(text).join("");
}

/** @param {string} character */
function spell(character) {
  return SHORT.get(character) ?? `\\u{${character.codePointAt(0)?.toString(16)}}`;
}
