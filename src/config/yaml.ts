// The YAML library limits neither nesting nor what merges expand to, and its checks of keys and aliases take quadratic
// time. This file adds the limits for settings and manifests, whose readers check for repeated keys themselves.
import {
  Composer,
  CST,
  type Document,
  isCollection,
  isMap,
  isNode,
  isScalar,
  isSeq,
  Lexer,
  type LineCounter,
  type Node,
  type Pair,
  Parser,
  visit,
  type YAMLMap,
} from 'yaml';

export class YamlFault extends Error {
  readonly offset: number;

  constructor(offset: number, message: string) {
    super(message);
    this.offset = offset;
  }
}

/** After this fault, the rest of the text is not read. */
export class YamlLimitExceeded extends YamlFault {}

function tooDeep(offset: number, limit: number): YamlFault {
  return new YamlLimitExceeded(offset, `nested deeper than the limit of ${limit} levels; flatten it`);
}

export function compose(tokens: Iterable<CST.Token>, schema: 'core' | 'failsafe'): Iterable<Document.Parsed> {
  const options = { schema, merge: true, uniqueKeys: false, resolveKnownTags: false };
  return new Composer(options).compose(tokens);
}

/** The library's syntax trees, one for each document. `watch` sees the open nodes after each lexeme. */
export function* parse(
  text: string,
  lines: LineCounter,
  maxDepth: number,
  watch?: (open: readonly CST.Token[], lexeme: string) => void,
): Generator<CST.Token> {
  const parser = new Parser(lines.addNewLine);
  let failed = false;
  let last: CST.Token | undefined;
  lines.addNewLine(0);
  for (const lexeme of new Lexer().lex(text)) {
    // jq prints JSON values one after another, with no "---" between them.
    if ((lexeme === '{' || lexeme === '[') && followsJsonValue(parser.stack, last)) {
      yield* parser.end();
      yield* parser.next(CST.DOCUMENT);
    }
    for (const token of parser.next(lexeme)) {
      // Only a document's first error is reported, and each further one would cost a stack trace.
      if (token.type === 'document') {
        last = token;
        failed = false;
      }
      if (!failed || token.type === 'doc-end') yield token;
      if (token.type === 'error') failed = true;
    }
    // Besides the collections, the stack holds the document and a scalar.
    if (parser.stack.length > maxDepth + 2) throw tooDeep(parser.offset, maxDepth);
    watch?.(parser.stack, lexeme);
  }
  yield* parser.end();
}

/** A document stays on the parser's stack until a blank line closes it. After that, it is `closed`. */
function followsJsonValue(stack: readonly CST.Token[], closed: CST.Token | undefined): boolean {
  const [document = closed, open] = stack;
  const value = open ?? (document?.type === 'document' ? document.value : undefined);
  return value?.type === 'flow-collection' && value.end.length > 0;
}

export const offsetOf = (node: unknown) => (isNode(node) && node.range ? node.range[0] : 0);
export const keyOf = ({ key }: Pair) => (isScalar(key) ? (key.source ?? '') : '');
export const isMerge = ({ key }: Pair) => isScalar(key) && key.type === 'PLAIN' && key.source === '<<';

/** The maps that a `<<` key merges, once its aliases are expanded. */
export function mergedMaps({ key, value }: Pair): YAMLMap[] {
  const sources = isSeq(value) ? value.items : [value];
  if (sources.every(isMap)) return sources;
  throw new YamlFault(offsetOf(key), '<< merges only maps; give it a map, or an alias of one');
}

/**
 * Returns a function that replaces each alias of a document by a copy of its target.
 * All documents that are given to that function share one allowance of copied values.
 */
export function aliasExpander(maxDepth: number, maxCopies: number): (document: Document) => void {
  let copies = 0;
  return (document) => {
    const anchors = new Map<string, Node>();
    visit(document, {
      Value(_, node, ancestors) {
        if (node.anchor) anchors.set(node.anchor, node);
        if (ancestors.length > maxDepth && ancestors.filter(isCollection).length > maxDepth) {
          throw tooDeep(offsetOf(node), maxDepth);
        }
      },
      Alias(_, alias, ancestors) {
        const offset = offsetOf(alias);
        const target = anchors.get(alias.source);
        if (!target) throw new YamlFault(offset, 'an alias has no anchor before it; quote a value that starts with *');
        if (ancestors.includes(target)) throw tooDeep(offset, maxDepth);
        const copy = target.clone();
        if (!isNode(copy)) return;
        visit(copy, {
          Value(_, node) {
            node.anchor = undefined;
            copies++;
          },
        });
        if (copies <= maxCopies) return copy;
        throw new YamlLimitExceeded(offset, `aliases expand to more than the limit of ${maxCopies} values; use fewer`);
      },
    });
  };
}
