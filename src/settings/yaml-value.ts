import { isAlias, isMap, isNode, isScalar, isSeq, Lexer, LineCounter, Parser, parseDocument } from 'yaml';
import { cleanValue } from './clean-value.ts';
import { SETTINGS_LIMITS } from './limits.ts';
import { nearest, type Place, quote, Refusal, readAt } from './refusal.ts';

/** YAML that remembers where it was written. Scalars stay text, so a label value such as 1.10 or no survives. */
export interface YamlValue extends Place {
  readonly content: string | YamlValue[] | Map<string, YamlValue>;
}

const { yamlDepth, yamlAliases, yamlNodes } = SETTINGS_LIMITS;
const TOO_DEEP = `nests deeper than the limit of ${yamlDepth} levels; flatten it`;
const QUOTE_IT = 'put quotes around a value that starts with "{{", "!" or "*"';

export function readYaml(text: string): YamlValue {
  checkNesting(text);
  const lineCounter = new LineCounter();
  // The library's own check for repeated keys takes quadratic time.
  const document = parseDocument(text, { schema: 'failsafe', uniqueKeys: false, prettyErrors: false, lineCounter });
  const [error] = document.errors;
  if (error) {
    const { line } = lineCounter.linePos(error.pos[0]);
    const cause = error.code === 'MULTIPLE_DOCS' ? 'a second document starts here' : error.message.slice(0, 120);
    const message = `${quote(text.split('\n')[line - 1]?.trim() ?? '')} is not valid YAML (${cause})`;
    throw new Refusal(`${message}; check the indentation, and ${QUOTE_IT}`, { path: '', line });
  }

  let aliases = 0;
  let nodes = 0;
  const convert = (node: unknown, path: string, outerLine: number, depth: number): YamlValue => {
    const line = isNode(node) && node.range ? lineCounter.linePos(node.range[0]).line : outerLine;
    const refuse = (message: string) => new Refusal(message, { path, line });
    if (depth > yamlDepth) throw refuse(TOO_DEEP);
    if (++nodes > yamlNodes) throw refuse(`expands to more than the limit of ${yamlNodes} YAML values; use fewer`);
    if (isAlias(node)) {
      if (++aliases > yamlAliases) throw refuse(`follows more than the limit of ${yamlAliases} aliases; use fewer`);
      const target = node.resolve(document);
      if (!target) throw refuse(`${quote(`*${node.source}`)} is an alias without an anchor; ${QUOTE_IT}`);
      return convert(target, path, line, depth);
    }
    // Left alone, the selector !internal would read as a tagged empty value, which selects everything.
    if (isNode(node) && node.tag?.startsWith('!')) throw refuse(`${quote(node.tag)} reads as a YAML tag; ${QUOTE_IT}`);
    if (isSeq(node)) {
      return { path, line, content: node.items.map((item, i) => convert(item, `${path}[${i}]`, line, depth + 1)) };
    }
    if (isMap(node)) {
      const own = new Map<string, YamlValue>();
      for (const { key, value } of node.items) {
        if (!isScalar(key)) throw refuse(`has a key that is not text; ${QUOTE_IT}`);
        const name = String(key.value ?? '');
        const keyLine = key.range ? lineCounter.linePos(key.range[0]).line : line;
        const entry = { ...convert(value, `${path}.${name.slice(0, 80)}`, keyLine, depth + 1), line: keyLine };
        if (own.has(name)) throw new Refusal(`${quote(name)} is given twice; remove one`, entry);
        own.set(name, entry);
      }
      const merged = own.get('<<');
      own.delete('<<');
      return { path, line, content: merged ? new Map([...entriesOf(merged), ...own]) : own };
    }
    if (!isScalar(node)) return { path, line, content: '' };
    const scalar = String(node.value ?? '');
    return { path, line, content: node.type === 'PLAIN' && /^(~|null)$/.test(scalar) ? '' : scalar };
  };
  return convert(document.contents, '', 1, 0);
}

// The library composes a document by recursion, so depth has to be refused before it starts.
function checkNesting(text: string): void {
  const parser = new Parser();
  for (const lexeme of new Lexer().lex(text)) {
    Array.from(parser.next(lexeme));
    if (parser.stack.length > yamlDepth + 2) {
      throw new Refusal(TOO_DEEP, { path: '', line: text.slice(0, parser.offset).split('\n').length });
    }
  }
}

function mismatch(value: YamlValue, expected: string): Refusal {
  const { content } = value;
  const found = typeof content === 'string' ? quote(content) : Array.isArray(content) ? 'a list' : 'a map';
  return new Refusal(`found ${found}; write ${expected}`, value);
}

export function readText<T>(value: YamlValue, read: (text: string) => T): T {
  const { content } = value;
  if (typeof content !== 'string') throw mismatch(value, 'a single value');
  return readAt(value, () => read(cleanValue(content)));
}

export function itemsOf(value: YamlValue): readonly YamlValue[] {
  if (Array.isArray(value.content)) return value.content;
  throw mismatch(value, 'a list, with "- " before each item');
}

export function entriesOf(value: YamlValue, expected = 'a map of "key: value" pairs'): ReadonlyMap<string, YamlValue> {
  if (value.content instanceof Map) return value.content;
  throw mismatch(value, expected);
}

/** The fields that have a value. An empty one counts as left out, and an unknown one is refused. */
export function fieldsOf<Name extends string>(value: YamlValue, names: readonly Name[]): ReadonlyMap<Name, YamlValue> {
  const fields = new Map<Name, YamlValue>();
  for (const [written, field] of entriesOf(value, `a map with the fields ${names.join(', ')}`)) {
    const name = names.find((known) => known === written);
    if (!name) throw new Refusal(`${quote(written)} is not a field; did you mean "${nearest(written, names)}"?`, field);
    if (typeof field.content !== 'string' || cleanValue(field.content) !== '') fields.set(name, field);
  }
  return fields;
}
