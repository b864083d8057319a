// YAML is parsed by its library, but turned into values here. The library's own conversion forgets lines and what was
// typed, and takes quadratic time over duplicate keys and aliases.

import {
  Composer,
  type CST,
  type Document,
  isAlias,
  isMap,
  isScalar,
  isSeq,
  Lexer,
  LineCounter,
  type ParsedNode,
  Parser,
  type YAMLMap,
} from 'yaml';
import { syntaxMessage } from './syntax-message.ts';

const MAX_DEPTH = 100;
const MAX_ALIASED_VALUES = 250_000;

/** Maps whose values Kubernetes takes only as strings, where people type `true`, `8080` or `1.10`. */
const TEXT_MAPS = new Set(['labels', 'matchLabels', 'annotations', 'data', 'stringData', 'appendHeaders']);
const TEXT_FIELDS = new Set(['exact']);

/** One document of a file, or the reason why it is none. */
export type ParsedDocument =
  | { readonly line: number; readonly value: unknown; lineOf(value: unknown): number | undefined }
  | { readonly line: number; readonly error: string };

type Reading = 'typed' | 'text' | 'text map';

class Refusal extends Error {
  readonly offset: number;
  /** A limit was passed, so the rest of the file is not worth its cost. */
  readonly final: boolean;

  constructor(offset: number, message: string, final = false) {
    super(message);
    this.offset = offset;
    this.final = final;
  }
}

/** The documents of a YAML stream, or of JSON values that follow one another. */
export function* parseDocuments(text: string): Generator<ParsedDocument> {
  const budget = { aliasedValues: MAX_ALIASED_VALUES };
  let linesBefore = 0;
  for (const piece of jsonValues(text) ?? [text]) {
    const lines = new LineCounter();
    const before = linesBefore;
    const lineAt = (offset: number) => before + lines.linePos(offset).line;
    try {
      for (const document of compose(piece, lines)) {
        const [error] = document.errors;
        yield error
          ? { line: lineAt(error.pos[0]), error: syntaxMessage(error, piece) }
          : convert(document, lineAt, budget);
      }
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      yield { line: lineAt(error.offset), error: error.message };
      return;
    }
    linesBefore += lines.lineStarts.length - 1;
  }
}

/** Cuts after each top-level JSON value, provided that the text holds nothing else. */
function jsonValues(text: string): string[] | undefined {
  const pieces: string[] = [];
  let start = 0;
  let depth = 0;
  let quoted = false;
  for (let index = 0; index < text.length; index++) {
    const character = text.charAt(index);
    if (quoted) {
      if (character === '\\') index++;
      else quoted = character !== '"';
    } else if (character === '{' || character === '[') depth++;
    else if (depth === 0) {
      if (character.trim()) return undefined;
    } else if (character === '"') quoted = true;
    else if (character === "'" || character === '#') return undefined;
    else if ((character === '}' || character === ']') && --depth === 0) {
      pieces.push(text.slice(start, index + 1));
      start = index + 1;
    }
  }
  return depth === 0 ? pieces : [...pieces, text.slice(start)];
}

function* compose(text: string, lines: LineCounter): Generator<Document.Parsed> {
  function* tokens(): Generator<CST.Token> {
    const parser = new Parser(lines.addNewLine);
    let failed = false;
    lines.addNewLine(0);
    for (const lexeme of new Lexer().lex(text)) {
      for (const token of parser.next(lexeme)) {
        // Only a document's first error is reported, and each further one would cost a stack trace.
        if (token.type === 'document') failed = false;
        if (!failed || token.type === 'doc-end') yield token;
        failed ||= token.type === 'error';
      }
      // Besides the collections, the stack holds the document and a scalar.
      if (parser.stack.length > MAX_DEPTH + 2) throw tooDeep(parser.offset);
    }
    yield* parser.end();
  }
  yield* new Composer({ uniqueKeys: false, schema: 'core', resolveKnownTags: false }).compose(tokens());
}

function tooDeep(offset: number): Refusal {
  return new Refusal(offset, `nested deeper than the limit of ${MAX_DEPTH} levels`, true);
}

function convert(
  { contents, range }: Document.Parsed,
  lineAt: (offset: number) => number,
  budget: { aliasedValues: number },
): ParsedDocument {
  const anchors = new Map<string, ParsedNode>();
  const targets = new Map<ParsedNode, ParsedNode>();
  const offsets = new Map<unknown, number>();

  function read(node: ParsedNode | null, reading: Reading, depth: number, aliased: boolean): unknown {
    if (!node) return reading === 'text' ? '' : null;
    const [offset] = node.range;
    if (depth > MAX_DEPTH) throw tooDeep(offset);
    if (aliased && --budget.aliasedValues < 0) {
      throw new Refusal(offset, `aliases expand to more than the limit of ${MAX_ALIASED_VALUES} values`, true);
    }
    if (isAlias(node)) {
      // An anchor may be set again later, so an alias keeps the target that it had where it was written.
      const target = targets.get(node) ?? anchors.get(node.source);
      if (!target) throw new Refusal(offset, 'an alias has no anchor before it; quote a value that starts with *');
      targets.set(node, target);
      return read(target, reading, depth, true);
    }
    if (node.anchor && !aliased) anchors.set(node.anchor, node);
    if (isScalar(node)) return reading === 'text' && typeof node.value !== 'string' ? node.source : node.value;
    if (isSeq(node)) return node.items.map((item) => read(item, reading, depth + 1, aliased));
    return isMap(node) ? readMap(node, reading, depth + 1, aliased) : null;
  }

  function readMap(map: YAMLMap.Parsed, reading: Reading, depth: number, aliased: boolean): object {
    const entries = new Map<string, unknown>();
    const merged: [string, unknown][] = [];
    for (const { key: keyNode, value } of map.items) {
      const [offset] = (keyNode ?? map).range;
      const key = read(keyNode, 'text', depth, aliased);
      if (typeof key !== 'string') throw new Refusal(offset, 'a key is not text; quote a value that starts with {{');
      if (key === '<<' && isScalar(keyNode) && keyNode.type === 'PLAIN') {
        for (const source of [read(value, reading, depth, aliased)].flat()) {
          if (typeof source !== 'object' || !source) throw new Refusal(offset, '<< merges only maps');
          for (const entry of Object.entries(source)) merged.push(entry);
        }
      } else if (entries.has(key))
        throw new Refusal(offset, `the key ${JSON.stringify(key)} appears twice; remove one`);
      else entries.set(key, read(value, readingOf(key, reading), depth, aliased));
    }
    for (const [key, value] of merged) if (!entries.has(key)) entries.set(key, value);
    const object = Object.fromEntries(entries);
    if (entries.has('metadata')) offsets.set(object, map.range[0]);
    return object;
  }

  const lineOf = (value: unknown) => {
    const offset = offsets.get(value);
    return offset === undefined ? undefined : lineAt(offset);
  };
  try {
    return { line: lineAt((contents?.range ?? range)[0]), value: read(contents, 'typed', 0, false), lineOf };
  } catch (error) {
    if (!(error instanceof Refusal) || error.final) throw error;
    return { line: lineAt(error.offset), error: error.message };
  }
}

function readingOf(key: string, parent: Reading): Reading {
  if (parent === 'text map' || TEXT_FIELDS.has(key)) return 'text';
  return TEXT_MAPS.has(key) ? 'text map' : 'typed';
}
