/// <reference lib="dom" />

const BATCH = 50;

/** Strings become text nodes. The page never parses HTML, so a user's text cannot inject any. */
export function element<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  className: string,
  ...children: (Node | string)[]
): HTMLElementTagNameMap[Tag] {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

export function find<T extends Element>(selector: string, type: new () => T): T {
  const found = document.querySelector(selector);
  if (!(found instanceof type)) throw new Error(`the page lacks ${selector}`);
  return found;
}

/** How many items of each list the reader has asked to see. The numbers are kept across redraws. */
const lengths = new Map<string, number>();

/** Draws the start of a list, and a button for more: the page's cost does not grow with the cluster. */
export function someOf<T>(key: string, items: readonly T[], draw: (item: T) => Node, first = BATCH): HTMLElement {
  const list = element('div', '');
  const more = element('button', '');
  let shown = 0;
  const extend = (length: number) => {
    more.remove();
    list.append(...items.slice(shown, length).map(draw));
    shown = length;
    more.textContent = `Show more (${(items.length - shown).toLocaleString('en')} left)`;
    if (shown < items.length) list.append(more);
  };
  more.addEventListener('click', () => {
    lengths.set(key, shown + BATCH);
    extend(shown + BATCH);
  });
  extend(lengths.get(key) ?? first);
  return list;
}
