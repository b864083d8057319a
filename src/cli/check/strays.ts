// Whether the gateway leads each reference that leaves the mount back into it.
import { STRAYS_ANNOTATION } from '../../api/names.ts';
import { isUnder } from './client.ts';
import { inMount, isFile, type Reference } from './page.ts';
import { type Finding, type Stray, shown } from './report.ts';
import type { Visit } from './visit.ts';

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

export async function checkStrays(visit: Visit): Promise<{ strays: Stray[]; findings: Finding[] }> {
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
