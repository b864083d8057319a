// What a page's scripts would do that no stray redirect can save, as far as their text shows it.
// Every repetition in a pattern is bounded, so that the time to search grows only with the length of the text.
import { isUnder } from './client.ts';
import { inMount } from './page.ts';
import { type Finding, shown } from './report.ts';
import type { Visit } from './visit.ts';

/** A configuration such as `baseURL: "/"`, also as JSON inside a string. */
const ROOT_AS_BASE = /\bbase(?:_?url|_?path|name|_?href)?\\?["']? ?: ?\\?["'`]\\?\/\\?["'`]/i;
/** A router that keeps its routes after the "#" works at any path. */
const HASH_ROUTING = /location\.hash\.(?:substring|substr|slice)\(1\)|\+= ?["'`]#["'`]/;
const SOCKET_PATH = /(?:WebSocket\(\s{0,40}["'`]|\bwss?\b[^\n]{0,150}?\.host(?: ?\+ ?["'`]|\}))(\/\w[\w./-]{0,200})/;
/** The option `path` of socket.io's client, with another value than its default. */
const SOCKET_IO_PATH = /\bpath ?: ?(?! ?["'`]\/socket\.io)[^,;\n]{1,200}socket\.io/;
const WORKER_PATH = /serviceWorker\s{0,40}\.register\(\s{0,40}["'`](\/\w[\w./-]{0,200})/;
const COOKIE_DELETION = /\.cookie ?=(?=[^\n]{0,200}path=\/["'`;])[^\n]{0,200}(?:max-age=(?:0|-1)|1970)/i;
/** A bundle has a router only if it is used. A page with more scripts than this loads whole libraries, used or not. */
const MAX_BUNDLES = 5;

const usesHistory = (code: string) => ['pushState', 'popstate', 'pathname'].every((word) => code.includes(word));

/**
 * Many scripts use the history and do no harm, such as those that load each next page from the server. A router is
 * taken to choose the page only if the server evidently does not, or if it has been told that it is at the root.
 */
function router({ mount: { prefix }, page, code, servesAnyPath, recipe }: Visit): Finding | undefined {
  const fixed = page.references.filter(({ kind, isRelative }) => kind === 'script' && !isRelative);
  const knowsMount = code.includes(prefix) || isUnder(prefix, page.base ?? '');
  if (fixed.length === 0 || (knowsMount && fixed.every(({ url }) => isUnder(prefix, url.pathname)))) return undefined;

  const hasRouter = usesHistory(code) && !HASH_ROUTING.test(code) && page.classicScripts <= MAX_BUNDLES;
  const isToldRoot = ROOT_AS_BASE.test(page.inlineScripts);
  const leavesPageToScripts = page.isShell || servesAnyPath;
  if ([hasRouter, isToldRoot, leavesPageToScripts].filter(Boolean).length < 2) return undefined;
  const message = `Its scripts seem to choose the page by the address bar, and do not know of ${prefix}. They will find \
no page there, or move the address out of the mount.`;
  return { problem: 'router', message, fix: page.base ? [{ where: '<base href>', set: `${prefix}/` }] : recipe };
}

/** A browser knows a module by the URL that it asked for, and resolves its imports against the one that answered. */
function moduleTwice({ mount: { prefix }, page, scripts, recipe }: Visit): Finding | undefined {
  const imported = new Set(scripts.flatMap(({ imports }) => imports));
  const entry = page.references.find(
    ({ url }) => !isUnder(prefix, url.pathname) && imported.has(inMount(prefix, url).href),
  );
  if (!entry) return undefined;
  const message = `The page loads the module ${shown(entry.url)} from outside the mount, and another module imports it \
from inside. It will run twice.`;
  return { problem: 'module', message, fix: recipe };
}

function webSocket({ mount: { prefix }, code }: Visit): Finding | undefined {
  const path = SOCKET_PATH.exec(code)?.[1];
  if (!path || isUnder(prefix, path)) return undefined;
  const message = `A script opens a WebSocket at ${path}, outside the mount. It has no Referer to be led back by.`;
  return { problem: 'websocket', message, fix: [{ where: "the WebSocket's path", set: prefix + path }] };
}

async function socketIo({ client, mount: { prefix }, code }: Visit): Promise<Finding | undefined> {
  if (!/["'`]\/socket\.io["'`]/.test(code) || SOCKET_IO_PATH.test(code)) return undefined;
  // The server refuses a request that names no transport, and so shows that it is there.
  if ((await client.get(`${prefix}/socket.io/`)).status !== 400) return undefined;
  const message = "socket.io's WebSocket goes to /socket.io/, outside the mount. The client can only poll.";
  return { problem: 'websocket', message, fix: [{ where: 'io()', set: `path: '${prefix}/socket.io'` }] };
}

function serviceWorker({ mount: { prefix }, code }: Visit): Finding | undefined {
  const path = WORKER_PATH.exec(code)?.[1];
  if (!path || isUnder(prefix, path)) return undefined;
  const message = `A script registers the service worker ${path}, outside the mount. Browsers follow no redirect for it.`;
  return {
    problem: 'worker',
    message,
    fix: [{ where: 'serviceWorker.register()', set: `'${prefix}${path}'` }],
  };
}

export async function checkScripts(visit: Visit): Promise<{ findings: Finding[]; unknown: string[] }> {
  const { mount, code } = visit;
  const routing = router(visit);
  const findings = [routing ?? moduleTwice(visit), webSocket(visit), await socketIo(visit), serviceWorker(visit)];
  const unknown = [];
  if (!routing && usesHistory(code) && !code.includes(mount.prefix)) {
    unknown.push(`what its scripts do with the address bar. If that leaves ${mount.prefix}/, set a base path.`);
  }
  if (COOKIE_DELETION.test(code)) {
    unknown.push(`whose cookie a script deletes with path=/. If the server set it, the path must be ${mount.prefix}.`);
  }
  return { findings: findings.filter((finding) => finding !== undefined), unknown };
}
