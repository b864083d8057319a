/// <reference lib="dom" />

export type Content = Node | string;
/** These are also the names of the classes that colour a text. */
export type Tone = 'good' | 'waiting' | 'bad';

/** Strings become text nodes. The page never parses HTML, so a user's text cannot inject any. */
export function element<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  className: string,
  ...children: Content[]
): HTMLElementTagNameMap[Tag] {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children.filter((child) => child !== ''));
  return made;
}

export function find<T extends Element>(selector: string, type: new () => T): T {
  const found = document.querySelector(selector);
  if (!(found instanceof type)) throw new Error(`the page lacks ${selector}`);
  return found;
}

/** Gives an element a name by which it is recognised in the next drawing, wherever it then stands in its list. */
export function keyed<T extends HTMLElement>(key: string, made: T): T {
  made.dataset.key = key;
  return made;
}

/** An entry of a list can take the focus, as the first that "Show more" brings does. */
export function entry(key: string, made: HTMLElement): HTMLElement {
  return keyed(key, Object.assign(made, { tabIndex: -1 }));
}

export function button(key: string, className: string, text: string, onClick: () => void): HTMLButtonElement {
  const made = keyed(key, element('button', className, text));
  made.onclick = onClick;
  return made;
}

export function table(headings: readonly string[], rows: readonly HTMLElement[]): HTMLElement {
  const cells = headings.map((heading) => Object.assign(element('th', '', heading), { scope: 'col' }));
  return element('table', '', element('thead', '', element('tr', '', ...cells)), element('tbody', '', ...rows));
}

/** Each cell knows its heading, which a narrow screen shows beside it. */
export function row(key: string, headings: readonly string[], cells: readonly Content[]): HTMLElement {
  const drawn = cells.map((content, index) => {
    const cell = element('td', '', content);
    cell.dataset.heading = headings[index];
    return cell;
  });
  return entry(key, element('tr', 'row', ...drawn));
}

export function wideRow(key: string, headings: readonly string[], ...content: Content[]): HTMLElement {
  const cell = Object.assign(element('td', '', ...content), { colSpan: headings.length });
  return entry(key, element('tr', 'wide', cell));
}

/**
 * Puts a new drawing on the page by changing only what differs. Replacing the elements would lose the keyboard's focus,
 * selected text, and the element to which the browser anchors the scroll position.
 */
export function show(id: string, ...content: Content[]): void {
  const focused = document.activeElement;
  patchChildren(find(`#${id}`, HTMLElement), element('div', '', ...content));
  // An element loses the focus when it moves within its list.
  if (focused instanceof HTMLElement && focused !== document.activeElement) focused.focus({ preventScroll: true });
}

/** A child is known by its key, or else by its kind and its position among the children of that kind. */
function childrenByName(parent: Node): Map<string, ChildNode> {
  const counts = new Map<string, number>();
  const children = new Map<string, ChildNode>();
  for (const child of Array.from(parent.childNodes)) {
    const kind = `${child.nodeName} ${child instanceof HTMLElement ? child.dataset.key : ''}`;
    const position = counts.get(kind) ?? 0;
    counts.set(kind, position + 1);
    children.set(`${position} ${kind}`, child);
  }
  return children;
}

function patchChildren(shown: Node, wanted: Node): void {
  const present = childrenByName(shown);
  const coming = childrenByName(wanted);
  for (const [name, child] of present) if (!coming.has(name)) child.remove();

  let next = shown.firstChild;
  for (const [name, child] of coming) {
    const kept = present.get(name);
    if (kept) patch(kept, child);
    if (kept === next) next = kept.nextSibling;
    else shown.insertBefore(kept ?? child, next);
  }
}

function patch(shown: ChildNode, wanted: ChildNode): void {
  if (!(shown instanceof HTMLElement && wanted instanceof HTMLElement)) {
    if (shown.nodeValue !== wanted.nodeValue) shown.nodeValue = wanted.nodeValue;
    return;
  }
  for (const name of shown.getAttributeNames()) if (!wanted.hasAttribute(name)) shown.removeAttribute(name);
  for (const { name, value } of Array.from(wanted.attributes)) {
    if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);
  }
  shown.onclick = wanted.onclick;
  patchChildren(shown, wanted);
}
