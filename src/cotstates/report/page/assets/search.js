// Scripts written without spaces have no word boundaries to respect.
const UNSPACED = ["Han", "Hiragana", "Katakana", "Thai", "Lao", "Khmer"].map((name) => `\\p{sc=${name}}`);
const IN_WORD = `(?![${UNSPACED.join("")}])[\\p{L}\\p{N}\\p{M}]`;
const IS_IN_WORD = new RegExp(IN_WORD, "u");
const ALIKE = ["'‘’ʼ′", '"“”', "-‐‑–−"];

function letterPattern(letter) {
  if (letter === " ") return "\\**\\s+\\**"; // Markdown's bold may start or end between words
  const alike = ALIKE.find((group) => group.includes(letter));
  // Both cases by hand: under the i flag, IN_WORD is slow to compile, and each key compiles it.
  const upper = letter.toUpperCase();
  const cases = [...new Set([letter, letter.toLowerCase(), upper, upper.toLowerCase()])].filter((each) => [...each].length === 1);
  if (cases.length > 1) return `[${cases.join("")}]`;
  return alike ? `[${alike}]` : letter.replace(/[.*+?^$|()[\]{}\\]/, "\\$&");
}

// `pattern` finds the query in a text, and `name` in an id or a group.
function searchFor(query, wholeWords) {
  const letters = [...query.trim().replace(/\s+/g, " ")];
  if (!letters.length) return null;
  const parts = letters.map(letterPattern);
  const name = new RegExp(wholeWords ? `^${parts.join("")}$` : parts.join(""), "u");
  const isWord = (letter) => wholeWords && IS_IN_WORD.test(letter);
  // Looking back from after the first letter lets the engine skip ahead to that letter.
  // Neither the 5 of 3.5 nor the name of a LaTeX command, such as \times, is a word.
  if (isWord(letters[0])) parts[0] += `(?<!${IN_WORD}.|\\d\\.\\d|\\\\[a-zA-Z])`;
  if (isWord(letters.at(-1))) parts.push(`(?!${IN_WORD}|(?<=\\d)\\.\\d)`);
  return { pattern: new RegExp(`(${parts.join("")})`, "u"), name };
}
