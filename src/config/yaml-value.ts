import { distance } from 'fastest-levenshtein';
import { isMap, isNode, isScalar, isSeq, LineCounter, type YAMLMap } from 'yaml';
import { checkLimit, nearest, type Place, quote, Refusal, readAt, SETTINGS_LIMITS } from './refusal.ts';
import { cleanValue } from './scalars.ts';
import { aliasExpander, compose, isMerge, keyOf, mergedMaps, offsetOf, parse, YamlFault } from './yaml.ts';

/** YAML that remembers where it was written. Scalars stay text, so a label value such as 1.10 or no survives. */
export interface YamlValue extends Place {
  readonly content: string | YamlValue[] | Map<string, YamlValue>;
}

const { yamlDepth, yamlAliasedValues } = SETTINGS_LIMITS;
const QUOTE_IT = 'put quotes around a value that starts with "{{", "!" or "*"';

export function readYaml(text: string): YamlValue {
  const lines = new LineCounter();
  const lineOf = (node: unknown) => lines.linePos(offsetOf(node)).line;

  function placed(node: unknown, path: string, line = lineOf(node)): YamlValue {
    // Left alone, the selector !internal would read as a tagged empty value, which selects everything.
    if (isNode(node) && node.tag?.startsWith('!')) {
      throw new Refusal(`${quote(node.tag)} reads as a YAML tag; ${QUOTE_IT}`, { path, line });
    }
    if (isSeq(node)) return { path, line, content: node.items.map((item, index) => placed(item, `${path}[${index}]`)) };
    if (isMap(node)) return { path, line, content: entries(node, path) };
    if (!isScalar(node) || (node.type === 'PLAIN' && /^(~|null)$/.test(String(node.value)))) {
      return { path, line, content: '' };
    }
    return { path, line, content: String(node.value ?? '') };
  }

  function entries(map: YAMLMap, path: string): Map<string, YamlValue> {
    const own = new Map<string, YamlValue>();
    for (const pair of map.items.filter((each) => !isMerge(each))) {
      if (!isScalar(pair.key))
        throw new Refusal(`has a key that is not text; ${QUOTE_IT}`, { path, line: lineOf(map) });
      const name = keyOf(pair);
      const entry = placed(pair.value, `${path}.${name.slice(0, 80)}`, lineOf(pair.key));
      if (own.has(name)) throw new Refusal(`${quote(name)} is given twice; remove one`, entry);
      own.set(name, entry);
    }
    // A map's own entries win over merged ones, and an earlier merged map wins over a later one.
    const merged = map.items.filter(isMerge).flatMap(mergedMaps).reverse();
    return new Map([...merged.flatMap((each) => [...entries(each, path)]), ...own]);
  }

  function invalid(offset: number, cause: string): YamlFault {
    const written = text.split('\n')[lines.linePos(offset).line - 1]?.trim() ?? '';
    const fix = `check the indentation, and ${QUOTE_IT}`;
    return new YamlFault(offset, `${quote(written)} is not valid YAML (${cause}); ${fix}`);
  }

  try {
    const [document, second] = compose(parse(text, lines, yamlDepth), 'failsafe');
    if (!document) return placed(undefined, '');
    const [error] = document.errors;
    if (error) throw invalid(error.pos[0], error.message.slice(0, 120));
    if (second) throw invalid(second.range[0], 'a second document starts here');
    aliasExpander(yamlDepth, yamlAliasedValues)(document);
    return placed(document.contents, '');
  } catch (error) {
    if (!(error instanceof YamlFault)) throw error;
    throw new Refusal(error.message, { path: '', line: lines.linePos(error.offset).line });
  }
}

function mismatch(value: YamlValue, expected: string): Refusal {
  const { content } = value;
  const collection = Array.isArray(content) ? 'a list' : 'a map';
  const found = typeof content === 'string' ? quote(content) : collection;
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
    if (!name) throw new Refusal(`${quote(written)} is not a field; ${adviceOn(written, names)}`, field);
    if (typeof field.content !== 'string' || cleanValue(field.content) !== '') fields.set(name, field);
  }
  return fields;
}

/** A name that resembles no field is no typing mistake, and the nearest one would mislead. */
function adviceOn(written: string, names: readonly string[]): string {
  const meant = nearest(written, names);
  const resembles = distance(written.toLowerCase(), meant.toLowerCase()) <= meant.length / 2;
  return resembles ? `did you mean "${meant}"?` : `the fields are ${names.join(', ')}`;
}

/** Reads a list of texts. A list that is left out is empty. */
export function readTexts<T>(value: YamlValue | undefined, readItem: (text: string) => T): T[] {
  if (!value) return [];
  const items = itemsOf(value);
  readAt(value, () => checkLimit(items.length, SETTINGS_LIMITS.listItems, 'items'));
  return items.map((item) => readText(item, readItem));
}
