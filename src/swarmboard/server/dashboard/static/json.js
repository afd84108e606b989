// JSON that stays exact. JSON.parse would round big integers and reorder numeric keys, so a stored
// value is kept as the text that the server sent.
import { parseTree } from "./vendor/jsonc.js";

const STORED_FIELDS = new Set(["value", "context", "result", "details", "schema"]);
const INLINE_LENGTH = 60;

export class Json {
  #source;
  #node;

  constructor(source, node = parseTree(source)) {
    this.#source = source;
    this.#node = node;
  }

  /** What someone typed. Throws a SyntaxError that says where it is wrong. */
  static typed(text) {
    JSON.parse(text);
    return new Json(text);
  }

  get type() {
    return this.#node.type;
  }

  get text() {
    return this.#source.slice(this.#node.offset, this.#node.offset + this.#node.length);
  }

  get string() {
    return this.type === "string" ? this.#node.value : undefined;
  }

  get items() {
    const nodes = this.type === "array" ? this.#node.children : [];
    return nodes.map((node) => new Json(this.#source, node));
  }

  get members() {
    const pairs = this.type === "object" ? this.#node.children : [];
    return pairs.map(({ children: [name, node] }) => [name.value, new Json(this.#source, node)]);
  }

  /** An object's member, or undefined if it is absent or null. */
  get(name) {
    return this.members.find(([own, member]) => own === name && member.type !== "null")?.[1];
  }

  /** Indented, with short lists of plain values on one line. */
  pretty(indent = "") {
    const inner = `${indent}  `;
    const block = (open, lines, close) =>
      `${open}\n${inner}${lines.join(`,\n${inner}`)}\n${indent}${close}`;
    if (!this.#node.children?.length) return this.text;
    if (this.type === "object") {
      const line = ([name, member]) => `${JSON.stringify(name)}: ${member.pretty(inner)}`;
      return block("{", this.members.map(line), "}");
    }
    const lines = this.items.map((item) => item.pretty(inner));
    const isShort = this.#node.length <= INLINE_LENGTH && !lines.join().includes("\n");
    return isShort ? `[${lines.join(", ")}]` : block("[", lines, "]");
  }
}

/** A reply as plain data, in which each stored value is a Json. */
export function decode(text) {
  const plain = (node) => {
    if (node.type === "array") return node.children.map(plain);
    if (node.type !== "object") return node.value;
    const member = ({ children: [name, inner] }) => [
      name.value,
      STORED_FIELDS.has(name.value) ? new Json(text, inner) : plain(inner),
    ];
    return Object.fromEntries(node.children.map(member));
  };
  return plain(parseTree(text));
}

/** A request's body, whose fields may be Json. */
export function encode(fields) {
  const members = Object.entries(fields)
    .filter(([, value]) => value !== undefined)
    .map(
      ([name, value]) => `"${name}":${value instanceof Json ? value.text : JSON.stringify(value)}`,
    );
  return `{${members.join(",")}}`;
}
