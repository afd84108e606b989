// Stored values, and the differences between them.
import { diffArrays, diffWordsWithSpace } from "../vendor/diff.js";
import { html, useMemo, useState } from "../vendor/preact.js";
import { count, plural } from "./basics.js";

const FIRST_CHARACTERS = 20_000;
const FIRST_LINES = 200;
const LONG_LINE = 2000;
const CONTEXT_LINES = 2;
const DIFF_MILLISECONDS = 200;
const TOKENS = /("(?:[^"\\]|\\.)*"?:?|-?\d[\d.eE+-]*|true|false|null)/;

function coloured(text) {
  const kindOf = (token) =>
    token[0] !== '"' ? "atom" : token.endsWith('":') ? "member" : "string";
  const paint = (token, n) => (n % 2 ? html`<span class=${kindOf(token)}>${token}</span>` : token);
  return text.split(TOKENS).map(paint);
}

/** Text of several lines is shown as it reads, and anything else as JSON. */
export function Value({ json }) {
  const [isWhole, setWhole] = useState(false);
  return useMemo(() => {
    const isProse = json.string?.includes("\n");
    const text = isProse ? json.string : json.pretty();
    const [start, rest] = [text.slice(0, FIRST_CHARACTERS), text.slice(FIRST_CHARACTERS)];
    return html`
      <pre class="value" tabindex="0">${isProse ? start : coloured(start)}${isWhole && rest}</pre>
      ${
        rest &&
        !isWhole &&
        html`<button class="more" onClick=${() => setWhole(true)}>
        Show ${count(rest.length)} more characters
      </button>`
      }
    `;
  }, [json.text, isWhole]);
}

/** A line break inside a string starts a line too, so that stored code is compared by line. */
const linesOf = (json) =>
  json
    ?.pretty()
    .replace(/\\./g, (pair) => (pair === "\\n" ? "\\n\n" : pair))
    .split("\n") ?? [];

/** The two lines, with the words that differ marked. */
function marked(old, now) {
  if (old.length > LONG_LINE || now.length > LONG_LINE) return [old, now];
  const words = diffWordsWithSpace(old, now, { maxEditLength: 40 });
  if (!words) return [old, now];
  const side = (other) =>
    words
      .filter((word) => !word[other])
      .map((word) => (word.added || word.removed ? html`<mark>${word.value}</mark>` : word.value));
  return [side("added"), side("removed")];
}

/** Each row is `[kind, content]`. */
function rowsOf(before, after) {
  const [old, now] = [linesOf(before), linesOf(after)];
  const comparator = (one, other) => one.replace(/,$/, "") === other.replace(/,$/, "");
  const runs = diffArrays(old, now, { comparator, timeout: DIFF_MILLISECONDS }) ?? [
    { removed: true, value: old },
    { added: true, value: now },
  ];
  return runs.flatMap(({ added, removed, value: lines }, n) => {
    const next = runs[n + 1];
    if (
      removed &&
      next?.added &&
      next.value.length === lines.length &&
      lines.length < FIRST_LINES
    ) {
      lines.forEach((line, i) => ([lines[i], next.value[i]] = marked(line, next.value[i])));
    }
    const rows = lines.map((line) => [added ? "added" : removed ? "removed" : "same", line]);
    const [head, tail] = [n ? CONTEXT_LINES : 0, next ? CONTEXT_LINES : 0];
    const hidden = rows.length - head - tail;
    if (!added && !removed && hidden > 1) {
      rows.splice(head, hidden, ["gap", plural(hidden, "unchanged line")]);
    }
    return rows;
  });
}

/** `before` or `after` is undefined where there was no entry. */
export function Diff({ before, after }) {
  const [isWhole, setWhole] = useState(false);
  return useMemo(() => {
    if (before?.text === after?.text) return html`<p class="faint">The value did not change.</p>`;
    const rows = rowsOf(before, after);
    const isLong = (content) => typeof content === "string" && content.length > LONG_LINE;
    const isCut = !isWhole && (rows.length > FIRST_LINES || rows.some(([, line]) => isLong(line)));
    const draw = ([kind, content]) => {
      const Tag = { added: "ins", removed: "del" }[kind] ?? "div";
      const shown = isCut && isLong(content) ? `${content.slice(0, LONG_LINE)}…` : content;
      return html`<${Tag} class=${kind}>${shown}<//>`;
    };
    return html`
      <div class="diff" tabindex="0">${(isCut ? rows.slice(0, FIRST_LINES) : rows).map(draw)}</div>
      ${isCut && html`<button class="more" onClick=${() => setWhole(true)}>Show all</button>`}
    `;
  }, [before?.text, after?.text, isWhole]);
}
