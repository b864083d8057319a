import { columns } from '../terminal.ts';
import { ANY_FRAMEWORK_SETTING, type Step } from './frameworks.ts';
import type { Reference } from './page.ts';

type Problem =
  'prefix' | 'referer' | 'strays' | 'https' | 'body-url' | 'router' | 'module' | 'websocket' | 'worker' | 'framework';

export interface Finding {
  readonly problem: Problem;
  readonly message: string;
  readonly fix: readonly Step[];
}

/** A reference that leaves the mount, and whether the gateway leads its request back. */
export interface Stray {
  readonly path: string;
  readonly kind: Reference['kind'];
  readonly redirected: boolean;
}

/** Of an application's own text, a report holds only paths, which are percent-encoded. */
export interface Report {
  readonly verdict: 'ok' | 'needs-setting' | 'unknown';
  readonly mount: string;
  readonly stripsPrefix: boolean;
  readonly framework?: string | undefined;
  readonly strays: readonly Stray[];
  readonly findings: readonly Finding[];
  /** The steps of all findings, each once. */
  readonly fix: readonly Step[];
  /** What could not be seen from outside. */
  readonly unknown: readonly string[];
}

/** Whether a base path goes with `prefix: keep` shows only once the application has one. */
const AGAIN = 'Then run check again, because a setting can call for another.';

/** Most of Knative's own annotations belong in the template. */
const NOT_IN_TEMPLATE = "An annotation goes into the Knative Service's own metadata, not into spec.template.";
/** A packaged application shows the marks of the tools that it was built with, whose settings are not the user's. */
const NOT_YOUR_SOURCE =
  'If you cannot change its source, give it the path in its own setting for a base path or root URL.';
const OF_THE_SERVICE = /^(annotation|environment|argument)/;

export function shown({ pathname }: { pathname: string }): string {
  return pathname.length > 200 ? `${pathname.slice(0, 200)}...` : pathname;
}

export function reportText({ verdict, mount, framework, findings, fix, unknown }: Report): string {
  const steps = columns(fix.map(({ where, set }) => [`  ${where}:`, set]));
  const annotates = fix.some(({ where }) => where === 'annotation');
  const editsSource = fix.some(({ where }) => !OF_THE_SERVICE.test(where) && where !== ANY_FRAMEWORK_SETTING);
  const next = [annotates && NOT_IN_TEMPLATE, editsSource && NOT_YOUR_SOURCE, AGAIN].filter(Boolean).join('\n');
  const conclusion = {
    ok: `Found nothing that keeps it from working at ${mount}/.`,
    unknown: 'Cannot tell.',
    'needs-setting': `${framework ?? 'The application'} needs this at ${mount}/:\n\n${steps}\n\n${next}`,
  }[verdict];
  const problems = findings.map(({ message }) => `Problem: ${message}`);
  return [...problems, ...unknown.map((doubt) => `Not known: ${doubt}`), `Verdict: ${conclusion}`].join('\n');
}
