// Finds out from an application's answers whether it works at its mount, and what to set if it does not.
import { PREFIX_ANNOTATION, REWRITE_ANNOTATION, STRAYS_ANNOTATION } from '../../api/names.ts';
import { type Answer, Client, isUnder } from './client.ts';
import { inMount, isFile, type Reference } from './page.ts';
import { type Finding, type Report, type Stray, shown } from './report.ts';
import { findMount, type Mount, type Visit, visitPage } from './visit.ts';

type Outcome = Partial<Pick<Report, 'framework' | 'strays' | 'findings' | 'unknown'>> & { readonly sawPage?: true };

const KEEP = `${PREFIX_ANNOTATION}: keep`;

function expectsPrefix(url: URL): Finding {
  const message = `The application has ${shown(url)} only with the prefix, which the gateway removes.`;
  return { problem: 'prefix', message, fix: [{ where: 'annotation', set: KEEP }] };
}

/** A page may come although its files do not, because the server has the page at every path. */
async function checkFiles({ client, mount, page, scripts }: Visit): Promise<Outcome> {
  const file =
    page.references.find(({ kind }) => kind === 'script') ?? page.references.find(({ kind }) => kind === 'file');
  if (!file || scripts.length > 0) return {};
  const url = inMount(mount.prefix, file.url);
  if (isFile(await client.open(url, mount.prefix))) return {};
  if (mount.strips && isFile(await client.open(url, mount.prefix, { twice: true }))) {
    return { findings: [expectsPrefix(url)] };
  }
  // The file may be the portal's, or a neighbour's.
  if (url !== file.url && isFile(await client.probe(file.url.pathname))) return {};
  if (mount.strips) return { unknown: [`why the page's file ${shown(url)} is missing. The prefix is not the cause.`] };
  const message = `The gateway passes the prefix on, and the application does not have ${shown(url)} with it.`;
  return { findings: [{ problem: 'prefix', message, fix: [{ where: 'annotation to remove', set: KEEP }] }] };
}

/** Says why an answer is no page that could be judged. */
function doubtAbout(answer: Answer | undefined, { prefix, strips, redirectsStrays }: Mount): string {
  if (!answer) return 'where its redirects end. They go in a circle.';
  const { url, status, location } = answer;
  const gives = `${shown(url)} gives ${status}`;
  if (location) {
    return `what is behind the redirect from ${shown(url)}, which leaves ${prefix}/. If it leads to a sign-in, pass a \
token or a cookie with -H. If it means the application itself, remove the annotation ${REWRITE_ANNOTATION}.`;
  }
  if (status === 401 || status === 403) return `what a user sees. ${gives}, so pass a token or a cookie with -H.`;
  const advice = `how the application behaves. ${gives}, so name a URL that it answers with 200 to a GET.`;
  if (status !== 404 || strips) return advice;
  if (!redirectsStrays) return `${advice} There may be no mount at all: "kubectl get ksvc" shows the URL.`;
  return `${advice} If this is one, the application does not expect the prefix: remove the annotation ${KEEP}.`;
}

async function examine(client: Client, mount: Mount, url: URL): Promise<Outcome> {
  const isMissing = (answer: Answer | undefined) => !answer || answer.status === 404;
  const answer = await client.open(url, mount.prefix);
  if (isMissing(answer) && mount.strips) {
    const kept = await client.open(url, mount.prefix, { twice: true });
    if (kept && !isMissing(kept) && kept.status < 500) return { findings: [expectsPrefix(url)] };
  }
  if (!answer || answer.status >= 300) return { unknown: [doubtAbout(answer, mount)] };

  const visit = await visitPage(client, mount, answer);
  const framework = visit.framework?.name;
  const files = await checkFiles(visit);
  if (files.findings) return { framework, ...files };
  const { strays, findings } = await checkStrays(visit);
  const scripts = await checkScripts(visit, strays);
  const unknown = [...(files.unknown ?? []), ...scripts.unknown];
  if (visit.isCut) unknown.push('what is in the rest of the page and its scripts, which are past the limits of check.');
  if (!mount.strips && !mount.redirectsStrays) unknown.push(`whether ${mount.prefix} is the mount, as check assumes.`);
  return { framework, strays, findings: [...scripts.findings, ...findings], unknown, sawPage: true };
}

export async function check(typed: URL, headers: Record<string, string>): Promise<Report> {
  // As with curl, a Host header names the site, and the URL then says only where to connect.
  const url = URL.parse(`${typed.protocol}//${headers.host ?? typed.host}${typed.pathname}${typed.search}`);
  if (!url) throw new Error('the Host of -H is not a host; write it as "Host: apps.example.com"');
  const client = new Client(url.origin, typed.origin, headers);
  const mount = await findMount(client, url);
  const { framework, strays = [], findings = [], unknown = [], sawPage } = await examine(client, mount, url);
  const steps = new Map(findings.flatMap(({ fix }) => fix).map((step) => [`${step.where} ${step.set}`, step]));
  const otherwise = sawPage ? 'ok' : 'unknown';
  return {
    verdict: findings.length > 0 ? 'needs-setting' : otherwise,
    mount: mount.prefix,
    stripsPrefix: mount.strips,
    framework,
    strays,
    findings,
    fix: [...steps.values()],
    unknown,
  };
}

// Whether the gateway leads each reference that leaves the mount back into it.

const MAX_OF_EACH_KIND = 10;
const CALL = /\b(?:fetch|EventSource|axios\.[a-z]{3,6})\(\s{0,40}["'`](\/\w[\w./-]{0,200})/g;

/** Returns the first few references of each kind that leave the mount, each path once. */
function leaving({ mount, answer, page, code }: Visit): Reference[] {
  const paths = new Set(Array.from(code.matchAll(CALL), ([, path = '']) => path));
  const calls = [...paths].slice(0, MAX_OF_EACH_KIND).map((path): Reference => {
    return { kind: 'link', url: new URL(path, answer.url), isRelative: false, hiddenBy: page.hiddenBy };
  });
  const chosen: Reference[] = [];
  for (const reference of [...page.references, ...calls]) {
    const alike = chosen.filter(({ kind }) => kind === reference.kind);
    const isNew = alike.length < MAX_OF_EACH_KIND && alike.every(({ url }) => url.pathname !== reference.url.pathname);
    if (isNew && !isUnder(mount.prefix, reference.url.pathname)) chosen.push(reference);
  }
  return chosen;
}

/**
 * Whether a reference that is not led back means the application itself, and not a neighbour or the host's portal.
 * The application is never asked for a link or a form, which might sign the user out.
 */
async function meansOwn({ client, mount }: Visit, { kind, url }: Reference, statusOutside: number): Promise<boolean> {
  if (kind === 'link') return statusOutside === 404;
  if (kind === 'form') return statusOutside === 404 || !mount.redirectsStrays;
  const { pathname } = inMount(mount.prefix, url);
  const inside = await client.get(pathname);
  return kind === 'data' ? inside.status !== 404 : isFile(inside);
}

function findingFor({ mount, recipe }: Visit, { kind, url, hiddenBy }: Reference): Finding {
  const leaves = `${shown(url)} lies outside the mount`;
  if (kind === 'data') {
    const message = `${leaves}, and the answer names it to a client that sends no Referer to be led back by.`;
    return { problem: 'body-url', message, fix: recipe };
  }
  if (hiddenBy) {
    const message = `${leaves}, and the referrer policy "${hiddenBy}" hides the Referer by which it would be led back.`;
    const where = 'the referrer policy, in <meta name="referrer">, an attribute or the header Referrer-Policy';
    return { problem: 'referer', message, fix: [{ where, set: 'same-origin' }] };
  }
  if (mount.redirectsStrays) {
    return { problem: 'strays', message: `${leaves}, where another Service has that path.`, fix: recipe };
  }
  const message = `${leaves}, and is not redirected: a portal has "/", or strays are off. If they are off for the whole \
host, the annotation has no effect, and the application needs its base path.`;
  return { problem: 'strays', message, fix: [{ where: 'annotation', set: `${STRAYS_ANNOTATION}: redirect` }] };
}

/** A browser exempts localhost from the upgrade, but not once a request has been redirected. */
const UPGRADED: Finding = {
  problem: 'https',
  message: 'The page came over HTTP, and tells the browser to use HTTPS. The redirects of its strays will fail.',
  fix: [{ where: 'use HTTPS, or remove from Content-Security-Policy', set: 'upgrade-insecure-requests' }],
};

async function checkStrays(visit: Visit): Promise<{ strays: Stray[]; findings: Finding[] }> {
  const strays: Stray[] = [];
  const findings = new Map<string, Finding>();
  for (const reference of leaving(visit)) {
    const { kind, url, hiddenBy } = reference;
    const referer = kind === 'data' || hiddenBy ? undefined : visit.answer.url;
    const { status, location } = await visit.client.probe(url.pathname, referer);
    const redirected = status === 307 && location?.pathname === visit.mount.prefix + url.pathname;
    strays.push({ path: shown(url), kind, redirected });
    const finding = findingFor(visit, reference);
    if (redirected || findings.has(finding.problem)) continue;
    if (await meansOwn(visit, reference, status)) findings.set(finding.problem, finding);
  }
  const { url, securityPolicy } = visit.answer;
  const upgrades = url.protocol === 'http:' && securityPolicy.includes('upgrade-insecure-requests');
  if (upgrades && strays.some(({ redirected }) => redirected)) findings.set(UPGRADED.problem, UPGRADED);
  return { strays, findings: [...findings.values()] };
}

// What a page's scripts would do that no stray redirect can save, as far as their text shows it.
// Every repetition in a pattern is bounded, so that the time to search grows only with the length of the text.

/** A configuration such as `baseURL: "/"`, also as JSON inside a string. */
const ROOT_AS_BASE = /\bbase(?:_?url|_?path|name|_?href)?\\?["']? ?: ?\\?["'`]\\?\/\\?["'`]/i;
/** A router that keeps its routes after the "#" works at any path. Other scripts keep parameters there. */
const HASH_ROUTING = /location\.hash\.(?:substring|substr|slice)\(1\)(?!\.split\(.&)|\+= ?["'`]#["'`](?! ?=)/;
const SOCKET_PATH = /(?:WebSocket\(\s{0,40}["'`]|\bwss?\b[^\n]{0,150}?\.host(?: ?\+ ?["'`]|\}))(\/\w[\w./-]{0,200})/;
/** The option `path` of socket.io's client, with another value than its default. */
const SOCKET_IO_PATH = /\bpath ?: ?(?! ?["'`]\/socket\.io)[^,;\n]{1,200}socket\.io/;
const WORKER_PATH = /serviceWorker\s{0,40}\.register\(\s{0,40}["'`](\/\w[\w./-]{0,200})/;
const COOKIE_DELETION = /\.cookie ?=(?=[^\n]{0,200}path=\/["'`;])[^\n]{0,200}(?:max-age=(?:0|-1)|1970)/i;
/** A bundle has a router only if it is used. A page with more scripts than this loads whole libraries, used or not. */
const MAX_BUNDLES = 5;

/** This selects every link that would open in the same tab. */
const EVERY_LINK = /a\[href\]:not\(\[(?:target|download)/;
/** A router keeps the document's base as its root. Other scripts only resolve a URL against it. */
const READS_BASE = /\w ?= ?document\.baseURI/;

/** Next.js's App Router and htmx show the address that answered, and Streamlit adds to the one that it has. */
const STAYS_IN_MOUNT = /self\.__next_f|htmx:historyRestore|__streamlit/;
const ROUTE = /\bpath: ?["'`](\/[\w./-]{1,200})["'`]/g;

const usesHistory = (code: string) => ['pushState', 'popstate', 'pathname'].every((word) => code.includes(word));
const knowsMount = ({ mount: { prefix }, answer, page, code }: Visit) =>
  code.includes(prefix) || answer.body.includes(`content="${prefix}"`) || isUnder(prefix, page.base ?? '');

/** A router that takes over a page from the server has the page's links in its table. */
function listsLinksAsRoutes({ page, code }: Visit): boolean {
  const routes = new Set(Array.from(code.matchAll(ROUTE), ([, path]) => path));
  return usesHistory(code) && page.references.some(({ kind, url }) => kind === 'link' && routes.has(url.pathname));
}

/**
 * Many scripts use the history and do no harm, such as those that load each next page from the server. A router is
 * taken to choose the page only if the server evidently does not, if it lists the page's links as its routes, or if it has
 * been told that it is at the root.
 */
function router(visit: Visit): Finding | undefined {
  const { mount, page, code, servesAnyPath, recipe } = visit;
  const { prefix } = mount;
  const fixed = page.references.filter(({ kind, isRelative }) => kind === 'script' && !isRelative);
  const isBuiltForMount = knowsMount(visit) && fixed.every(({ url }) => isUnder(prefix, url.pathname));
  if (fixed.length === 0 || isBuiltForMount) return undefined;

  const hasRouter = usesHistory(code) && !HASH_ROUTING.test(code) && page.classicScripts <= MAX_BUNDLES;
  const isToldRoot = ROOT_AS_BASE.test(page.inlineScripts) || (page.base === '/' && READS_BASE.test(code));
  const leavesPageToScripts = page.isShell || servesAnyPath;
  const signs = [hasRouter, isToldRoot, leavesPageToScripts].filter(Boolean);
  if (signs.length < 2 && !listsLinksAsRoutes(visit)) return undefined;
  const message = `Its scripts seem to choose the page by the address bar, and do not know of ${prefix}. They will find \
no page there, or move the address out of the mount.`;
  return { problem: 'router', message, fix: page.base ? [{ where: '<base href>', set: `${prefix}/` }] : recipe };
}

/** Such a script shows the link's own path, although its request was led back. From there, no Referer names the mount. */
function takesOverLinks({ code, recipe }: Visit, link: Stray | undefined): Finding | undefined {
  if (!link || !code.includes('pushState') || !EVERY_LINK.test(code)) return undefined;
  const message = `A script seems to take over every link, and will move the address out of the mount, to ${link.path}.`;
  return { problem: 'router', message, fix: recipe };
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

function hiddenFault({ framework, recipe, mount, page }: Visit): Finding | undefined {
  const isTold = page.references.some(({ url, isRelative }) => !isRelative && isUnder(mount.prefix, url.pathname));
  if (!framework?.hiddenFault || isTold) return undefined;
  return { problem: 'framework', message: `${framework.name} ${framework.hiddenFault}.`, fix: recipe };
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

async function checkScripts(visit: Visit, strays: Stray[]): Promise<{ findings: Finding[]; unknown: string[] }> {
  const { mount, page, code, servesAnyPath } = visit;
  const link = strays.find(({ kind, redirected }) => kind === 'link' && redirected);
  const routing = hiddenFault(visit) ?? router(visit) ?? takesOverLinks(visit, link);
  const findings = [routing ?? moduleTwice(visit), webSocket(visit), await socketIo(visit), serviceWorker(visit)];
  const unknown = [];
  // A router needs its page at other paths too. Without that, a page whose URLs are all relative fits any mount.
  const fitsAnyPath = !servesAnyPath && page.references.every(({ isRelative }) => isRelative);
  const isUntold = !routing && !knowsMount(visit);
  if (isUntold && usesHistory(code) && !STAYS_IN_MOUNT.test(code) && !fitsAnyPath) {
    unknown.push(`what its scripts do with the address bar. If that leaves ${mount.prefix}/, set a base path.`);
  } else if (isUntold && ROOT_AS_BASE.test(page.inlineScripts)) {
    unknown.push('what its scripts do with "/" as their base. If they open a WebSocket there, set a base path.');
  }
  if (COOKIE_DELETION.test(code)) {
    unknown.push(
      `whose cookie a script deletes with path=/. If the server set it, the path must be ${mount.prefix}${mount.strips ? '/' : ''}.`,
    );
  }
  return { findings: findings.filter((finding) => finding !== undefined), unknown };
}
