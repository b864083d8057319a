import { CST, type Document, isMap, isScalar, isSeq, LineCounter, Scalar, type YAMLError, type YAMLMap } from 'yaml';
import {
  aliasExpander,
  compose,
  isMerge,
  keyOf,
  mergedMaps,
  offsetOf,
  parse,
  YamlFault,
  YamlLimitExceeded,
} from '../../config/yaml.ts';

const MAX_DEPTH = 100;
const MAX_ALIASED_VALUES = 250_000;

/** Maps whose values Kubernetes takes only as strings, where people type `true`, `8080` or `1.10`. */
const TEXT_MAPS = new Set(['labels', 'matchLabels', 'annotations', 'data', 'stringData', 'appendHeaders']);
const TEXT_FIELD = 'exact';

/** One document of a file, or the reason why it cannot be read. `lineOf` knows the items of Lists. */
type ParsedDocument =
  | { readonly line: number; readonly value: unknown; lineOf(value: unknown): number | undefined }
  | { readonly line: number; readonly error: string };

/** The documents of a YAML stream, or JSON values that follow one another. */
export function* parseDocuments(text: string): Generator<ParsedDocument> {
  const lines = new LineCounter();
  const lineAt = (offset: number) => lines.linePos(offset).line;
  const expandAliases = aliasExpander(MAX_DEPTH, MAX_ALIASED_VALUES);
  const itemLines = new Map<unknown, number>();
  const earlyItems = new Map<number, unknown>();

  function readValue(document: Document.Parsed): unknown {
    const [error] = document.errors;
    if (error) throw new YamlFault(error.pos[0], syntaxMessage(error, text));
    expandAliases(document);
    keepTypedText(document.contents);
    const value: unknown = document.toJS();
    placeItems(document.contents, value);
    return value;
  }

  /** Notes the line of each item of a List, and puts the items that were read early in their places. */
  function placeItems(node: unknown, value: unknown): void {
    if (isMap(node) && typeof value === 'object' && value && 'items' in value)
      placeItems(node.get('items'), value.items);
    if (!isSeq(node) || !Array.isArray(value)) return;
    for (const [index, item] of node.items.entries()) {
      if (isMap(item)) {
        value[index] = earlyItems.get(offsetOf(item)) ?? value[index];
        itemLines.set(value[index], lineAt(offsetOf(item)));
      }
      placeItems(item, value[index]);
    }
  }

  // A syntax tree takes some fifty times the memory of its text. So each item of a List is read as soon as it ends,
  // and its tree is emptied. An item with a fault is left in place, to be reported with its document.
  const readEarly = onListItem((item) => {
    try {
      const [document] = compose([{ type: 'document', offset: item.offset, start: [], value: item }], 'core');
      if (!document) return;
      earlyItems.set(item.offset, readValue(document));
      empty(item, document.range[2]);
    } catch (error) {
      if (!(error instanceof YamlFault)) throw error;
    }
  });

  try {
    for (const document of compose(parse(text, lines, MAX_DEPTH, readEarly), 'core')) {
      const line = lineAt((document.contents ?? document).range[0]);
      try {
        yield { line, value: readValue(document), lineOf: (value) => itemLines.get(value) };
      } catch (error) {
        if (!(error instanceof YamlFault) || error instanceof YamlLimitExceeded) throw error;
        yield { line: lineAt(error.offset), error: error.message };
      }
    }
  } catch (error) {
    if (!(error instanceof YamlFault)) throw error;
    yield { line: lineAt(error.offset), error: error.message };
  }
}

/** In keys, and where Kubernetes takes only text, a bare `1.10` or `True` becomes the text that was typed. */
function keepTypedText(node: unknown, inTextMap = false): void {
  if (isSeq(node)) for (const item of node.items) keepTypedText(item);
  if (!isMap(node)) return;
  checkKeys(node);
  for (const pair of node.items) {
    if (isMerge(pair)) {
      for (const map of mergedMaps(pair)) keepTypedText(map, inTextMap);
      continue;
    }
    asTyped(pair.key);
    if (inTextMap || keyOf(pair) === TEXT_FIELD) pair.value = asTyped(pair.value ?? new Scalar(''));
    keepTypedText(pair.value, !inTextMap && TEXT_MAPS.has(keyOf(pair)));
  }
}

function asTyped(node: unknown): unknown {
  if (isScalar(node) && typeof node.value !== 'string') node.value = node.source;
  return node;
}

function checkKeys({ items }: YAMLMap): void {
  const seen = new Set<string>();
  for (const pair of items.filter((each) => !isMerge(each))) {
    const [key, offset] = [keyOf(pair), offsetOf(pair.key)];
    if (!isScalar(pair.key)) throw new YamlFault(offset, 'a key is not text; quote a value that starts with {{');
    if (seen.has(key)) throw new YamlFault(offset, `the key ${JSON.stringify(key)} appears twice; remove one`);
    seen.add(key);
  }
}

/** What pasting from a web page or a chat leaves behind. The parser's own message would not name it. */
const LEFTOVERS = [
  [/^\s*```/, 'a Markdown fence is not YAML; remove this line and its twin'],
  [/\u00a0/, 'this line holds a no-break space (U+00A0); replace each by a plain space'],
] as const;

/** The message never quotes the text, which may be a Secret. */
function syntaxMessage({ pos: [offset], message }: YAMLError, text: string): string {
  const end = text.indexOf('\n', offset);
  const line = text.slice(text.lastIndexOf('\n', offset) + 1, end < 0 ? undefined : end);
  const leftover = LEFTOVERS.find(([pattern]) => pattern.test(line));
  if (leftover) return leftover[1];
  return `${message.replace(/(?<=\S): .*/s, '')}; correct the indentation, quotes or brackets at or above this line`;
}

type MapToken = CST.BlockMap | CST.FlowCollection;

/** Returns a watcher for `parse`, which calls `onItem` when an item of a List, or of a top-level list, has ended. */
function onListItem(onItem: (item: MapToken) => void) {
  let current: MapToken | undefined;
  let anchored = false;
  return (open: readonly CST.Token[], lexeme: string): void => {
    // Once there are anchors, an item cannot be read apart from the others. kubectl prints none.
    if (lexeme.startsWith('&')) anchored = true;
    if (anchored) return;
    const item = openItem(open);
    if (current && current !== item) onItem(current);
    current = item;
  };
}

/** Drops the content of an item. It keeps its place in the text, from which the library computes that of the next. */
function empty(item: MapToken, endOffset: number): void {
  if (item.type === 'flow-collection') item.items = [];
  else item.items = [{ start: [{ type: 'space', offset: endOffset, indent: item.indent, source: '' }] }];
}

function openItem([, root, second, third]: readonly CST.Token[]): MapToken | undefined {
  if (isListToken(root) && isMapToken(second)) return second;
  if (!isMapToken(root) || !isListToken(second) || !isMapToken(third)) return undefined;
  const key = root.items.at(-1)?.key;
  return CST.isScalar(key) && (key.source === 'items' || key.source === '"items"') ? third : undefined;
}

function isListToken(token: CST.Token | undefined): boolean {
  return token?.type === 'block-seq' || (token?.type === 'flow-collection' && token.start.source === '[');
}

function isMapToken(token: CST.Token | undefined): token is MapToken {
  return token?.type === 'block-map' || (token?.type === 'flow-collection' && token.start.source === '{');
}
