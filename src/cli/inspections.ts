import { isDeepStrictEqual } from 'node:util';
import { askFleet, isHealthy } from '../diagnostics/fleet.ts';
import type { Answers } from '../diagnostics/replicas.ts';
import { explanationSchema, routesSchema, statusSchema } from '../diagnostics/reports.ts';
import { complaintAboutLength, isUnprotected, queryOf } from '../diagnostics/wording.ts';
import { inquire, pathOf } from './debug-client.ts';
import type { InspectOptions } from './inspect.ts';
import { explanationText, routesText, statusText } from './listings.ts';
import { print, warn } from './terminal.ts';

/**
 * Returns the report with the most faults, and warns of each replica that gave another report or none. Replicas can
 * differ while a change is reaching them, or when only one of them has received a gateway's rejection.
 */
function worstOf<T>({ answers, failures }: Answers<T>, faults: (report: T) => number): T {
  const [worst, ...others] = answers.toSorted((a, b) => faults(b.report) - faults(a.report));
  if (!worst) throw new Error('no replica answered');
  for (const failure of failures) warn(failure);
  const fix = 'if that lasts, run net-portico status';
  for (const { replica } of others.filter(({ report }) => !isDeepStrictEqual(report, worst.report))) {
    warn(`this is the answer of ${worst.replica.name}, and ${replica.name} gives another; ${fix}`);
  }
  return worst.report;
}

export async function explain(
  url: string,
  options: InspectOptions & { header?: string[]; listener?: string; from?: string },
) {
  const question = { url, headers: options.header ?? [], listener: options.listener, from: options.from };
  const tooLong = complaintAboutLength(question);
  if (tooLong) throw new Error(tooLong);
  const answers = await inquire(options, pathOf('explain', options, queryOf(question)), explanationSchema);
  const explanation = worstOf(answers, ({ served, reasons }) => (served ? reasons.length : 1000));
  print(options.output, explanation, explanationText);
  process.exitCode = explanation.served ? 0 : 1;
}

export async function routes(options: InspectOptions & { external?: true; unprotected?: true }) {
  const answers = await inquire(options, pathOf('routes', options), routesSchema);
  const table = worstOf(answers, (report) => report.routes.filter(({ state }) => state === 'failed').length);
  if (options.unprotected && table.routes.some(({ exposure }) => !exposure)) {
    const fix = 'upgrade it, or read the policies in "net-portico routes --external"';
    throw new Error(`a controller of 0.2.0 answered, which cannot tell what is unprotected; ${fix}`);
  }
  const shown = table.routes
    .filter(({ visibility }) => !options.external || visibility === 'ExternalIP')
    .filter((route) => !options.unprotected || isUnprotected(route));
  const scope = options.namespace ? ` for namespace "${options.namespace}"` : '';
  if (shown.length === 0) warn(`no ${options.unprotected ? 'unprotected ' : ''}route is served${scope}`);
  print(options.output, { routes: shown }, (report) => routesText(report, options.unprotected));
}

export async function status(options: InspectOptions) {
  const { fleet } = await askFleet(() => inquire(options, pathOf('status', options), statusSchema));
  const healthy = isHealthy(fleet);
  print(options.output, { healthy, ...fleet }, statusText);
  process.exitCode = healthy ? 0 : 1;
}
