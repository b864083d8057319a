// Puts a new drawing on the page by changing only what differs. Replacing the elements would lose the keyboard's focus,
// selected text, and the element to which the browser anchors the scroll position.
import { type Content, element, find } from './elements.ts';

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
