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
  return keyed(key, element('tr', 'row', ...drawn));
}

export function wideRow(key: string, headings: readonly string[], ...content: Content[]): HTMLElement {
  const cell = Object.assign(element('td', '', ...content), { colSpan: headings.length });
  return keyed(key, element('tr', 'wide', cell));
}
