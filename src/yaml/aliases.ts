import {
  type Document,
  isCollection,
  isMap,
  isNode,
  isScalar,
  isSeq,
  type Node,
  type Pair,
  visit,
  type YAMLMap,
} from 'yaml';
import { tooDeep, YamlFault, YamlLimitExceeded } from './parse.ts';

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
