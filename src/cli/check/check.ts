// Finds out from an application's answers whether it works at its mount, and what to set if it does not.
import { PREFIX_ANNOTATION, REWRITE_ANNOTATION } from '../../api/names.ts';
import { type Answer, Client } from './client.ts';
import { findMount, type Mount } from './mount.ts';
import { inMount, isFile } from './page.ts';
import { type Finding, type Report, shown } from './report.ts';
import { checkScripts } from './scripts.ts';
import { checkStrays } from './strays.ts';
import { type Visit, visitPage } from './visit.ts';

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
  const { framework } = visit;
  const files = await checkFiles(visit);
  if (files.findings) return { framework, ...files };
  const { strays, findings } = await checkStrays(visit);
  const scripts = await checkScripts(visit);
  const unknown = [...(files.unknown ?? []), ...scripts.unknown];
  if (visit.isCut) unknown.push('what is in the rest of the page and its scripts, which are past the limits of check.');
  if (!mount.strips && !mount.redirectsStrays) unknown.push(`whether ${mount.prefix} is the mount, as check assumes.`);
  return { framework, strays, findings: [...scripts.findings, ...findings], unknown, sawPage: true };
}

export async function check(url: URL, headers: Record<string, string>): Promise<Report> {
  const client = new Client(url.origin, headers);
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
