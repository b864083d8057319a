// The URLs that an answer hands to its client, and the scripts that a page loads. No script is run.
import { Parser } from 'htmlparser2';
import { type Answer, type Client, isUnder } from './client.ts';

const MAX_ELEMENTS = 20_000;
const MAX_REFERENCES = 2000;
const MAX_SCRIPTS = 60;
/** This is room for a word such as "Loading". */
const MAX_TEXT_OF_SHELL = 20;

export interface Reference {
  /** A browser loads a `script` or a `file` by itself. `data` is in an API's answer, whose client is no browser. */
  readonly kind: 'script' | 'file' | 'link' | 'form' | 'data';
  readonly url: URL;
  /** Whether it is resolved against the page's address, and so fits any mount. */
  readonly isRelative: boolean;
  /** The referrer policy that leaves the page's path out of its request, if there is one. */
  readonly hiddenBy?: string | undefined;
}

export interface Page {
  readonly references: Reference[];
  readonly inlineScripts: string;
  /** The path of a `<base>` that does not depend on the page's address. */
  readonly base?: string | undefined;
  /** Whether the server sent next to no text, and leaves the page to its scripts. */
  readonly isShell: boolean;
  /** How many script files it loads that are not modules. */
  readonly classicScripts: number;
  readonly hiddenBy?: string | undefined;
  readonly isCut: boolean;
}

const HIDING_POLICY = /^(no-referrer|never|origin|strict-origin)$/;
const isRelative = (target: string) => !/^\s*([/\\]|https?:)/i.test(target);

/** A `blob:` URL has its page's origin too, but no server. */
const isOnOrigin = (url: URL, page: URL) => url.href.startsWith(`${page.origin}/`);

/** Of a list of referrer policies, the last counts. */
function hiding(policies: string): string | undefined {
  return HIDING_POLICY.exec(policies.split(',').at(-1)?.trim().toLowerCase() ?? '')?.[0];
}

function targetOf(tag: string, attributes: Record<string, string>): [Reference['kind'], string | undefined] {
  const { src, href, action, rel = '' } = attributes;
  if (tag === 'script') return ['script', src];
  if (tag === 'link' && rel === 'modulepreload') return ['script', href];
  if (tag === 'link') return ['file', /stylesheet/i.test(rel) ? href : undefined];
  if (tag === 'form') return ['form', action];
  return tag === 'a' ? ['link', href] : ['file', src];
}

function readHtml({ url, body, referrerPolicy }: Answer): Page {
  const references: Reference[] = [];
  const count = { elements: 0, characters: 0, classicScripts: 0 };
  let inlineScripts = '';
  let tag = '';
  let hiddenBy = hiding(referrerPolicy);
  let baseUrl = url;
  let base: string | undefined;
  const parser = new Parser({
    onopentag(name, attributes) {
      tag = name;
      if (++count.elements > MAX_ELEMENTS) parser.pause();
      const { href, content = '', rel = '', referrerpolicy } = attributes;
      if (name === 'script' && attributes.src && attributes.type !== 'module') count.classicScripts++;
      if (name === 'meta' && attributes.name?.toLowerCase() === 'referrer') hiddenBy = hiding(content);
      if (name === 'base' && href) {
        baseUrl = URL.parse(href, url.href) ?? url;
        base = isRelative(href) ? undefined : baseUrl.pathname;
      }
      const [kind, target] = targetOf(name, attributes);
      const resolved = target && URL.parse(target, baseUrl.href);
      if (!resolved || !isOnOrigin(resolved, url)) return;
      const policy = rel.includes('noreferrer') ? 'no-referrer' : (referrerpolicy ?? hiddenBy ?? '');
      references.push({ kind, url: resolved, isRelative: !base && isRelative(target), hiddenBy: hiding(policy) });
    },
    onclosetag() {
      tag = '';
    },
    ontext(text) {
      if (tag === 'script') inlineScripts += text;
      else if (!['style', 'title', 'noscript'].includes(tag)) count.characters += text.trim().length;
    },
  });
  parser.end(body);
  const { elements, characters, classicScripts } = count;
  const isShell = characters <= MAX_TEXT_OF_SHELL;
  return { references, inlineScripts, base, isShell, classicScripts, hiddenBy, isCut: elements > MAX_ELEMENTS };
}

/** A full URL, a path under the key `href`, or a path that is the whole of an event. */
const URL_IN_DATA = /https?:\/\/[^\s"'<>{\\]+|(?<="href": ?")\/[^\s"{\\]*|(?<=^data: ?)\/\S+/gm;

function readData({ url, body }: Answer): Page {
  const references: Reference[] = [];
  // PHP escapes every slash in JSON.
  for (const [target] of body.replaceAll('\\/', '/').matchAll(URL_IN_DATA)) {
    const found = URL.parse(target, url.href);
    // An application that ignores the forwarded headers may also have the scheme or the port wrong.
    if (found?.hostname === url.hostname) references.push({ kind: 'data', url: found, isRelative: false });
    if (references.length === MAX_REFERENCES) break;
  }
  const isCut = references.length === MAX_REFERENCES;
  return { references, inlineScripts: '', isShell: false, classicScripts: 0, isCut };
}

export function readPage(answer: Answer): Page {
  return answer.type.includes('html') ? readHtml(answer) : readData(answer);
}

/** The URL at which a stray redirect would have the browser ask. */
export function inMount(prefix: string, url: URL): URL {
  return isUnder(prefix, url.pathname) ? url : new URL(url.origin + prefix + url.pathname + url.search);
}

export interface Script extends Answer {
  readonly imports: readonly string[];
}

const IMPORT = /\b(?:from|import) ?(\(?) ?["'`](\.{0,2}\/[\w./@~-]{1,200})["'`]/g;

/**
 * Fetches a page's scripts, and then the modules that those import, from inside the mount. A module that is loaded only
 * on demand is like another page: it is read if there is room, and is not missed otherwise.
 */
export async function fetchScripts(client: Client, prefix: string, page: Page) {
  const named = page.references.filter(({ kind }) => kind === 'script');
  const wanted = new Set(named.map(({ url }) => inMount(prefix, url).href));
  const needed = new Set(wanted);
  const scripts: Script[] = [];
  let asked = 0;
  // The loop also visits what is added to the set on the way.
  for (const href of wanted) {
    if (++asked > MAX_SCRIPTS) break;
    const answer = await client.open(new URL(href), prefix);
    if (!answer || !isFile(answer)) continue;
    const imports: string[] = [];
    for (const [, onDemand, target = ''] of answer.body.matchAll(IMPORT)) {
      const imported = URL.parse(target, answer.url.href);
      if (!imported || !isOnOrigin(imported, answer.url)) continue;
      const next = inMount(prefix, imported).href;
      if (needed.has(href) && !onDemand) needed.add(next);
      wanted.add(next);
      if (imports.push(imported.href) === MAX_SCRIPTS) break;
    }
    scripts.push({ ...answer, imports });
  }
  return { scripts, isCut: [...wanted].slice(MAX_SCRIPTS).some((href) => needed.has(href)) };
}

/** A server for a single-page application answers with its page where a file is missing. */
export function isFile(answer: Answer | undefined): boolean {
  return answer?.status === 200 && !answer.type.includes('html');
}
