import { CST } from 'yaml';

type MapToken = CST.BlockMap | CST.FlowCollection;

/** Returns a watcher for `parse`, which calls `onItem` when an item of a List, or of a top-level list, has ended. */
export function onListItem(onItem: (item: MapToken) => void) {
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
export function empty(item: MapToken, endOffset: number): void {
  if (item.type === 'flow-collection') item.items = [];
  else item.items = [{ start: [{ type: 'space', offset: endOffset, indent: item.indent, source: '' }] }];
}

function openItem([, root, second, third]: readonly CST.Token[]): MapToken | undefined {
  if (isList(root) && isMap(second)) return second;
  if (!isMap(root) || !isList(second) || !isMap(third)) return undefined;
  const key = root.items.at(-1)?.key;
  return CST.isScalar(key) && (key.source === 'items' || key.source === '"items"') ? third : undefined;
}

function isList(token: CST.Token | undefined): boolean {
  return token?.type === 'block-seq' || (token?.type === 'flow-collection' && token.start.source === '[');
}

function isMap(token: CST.Token | undefined): token is MapToken {
  return token?.type === 'block-map' || (token?.type === 'flow-collection' && token.start.source === '{');
}
