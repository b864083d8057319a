import { isDeepStrictEqual } from 'node:util';
import { DEFAULT_INSTALLATION } from '../api/names.ts';
import { checkService } from '../diagnostics/doctor/fleet.ts';
import { isHealthy, lastingDifferences, mergeStatuses } from '../diagnostics/fleet.ts';
import { type Answers, askAll } from '../diagnostics/replicas.ts';
import { explanationSchema, routesSchema, type StatusReport, statusSchema } from '../diagnostics/reports.ts';
import { complaintAboutLength, isUnprotected } from '../diagnostics/wording.ts';
import { findCluster, findReplicas, inquire, pathOf } from './debug-client.ts';
import type { InspectOptions } from './inspect.ts';
import { explanationText, findingsText, routesText, statusText } from './listings.ts';
import { print, warn } from './terminal.ts';

/**
 * Returns the report with the most faults, and warns of each replica that gave another report or none. Replicas can
 * differ while a change is reaching them, or when only one of them has received a gateway's rejection.
 */
function worstOf<T>({ answers, failures }: Answers<T>, faults: (report: T) => number): T {
  const [worst, ...others] = answers.toSorted((a, b) => faults(b.report) - faults(a.report));
  if (!worst) throw new Error('no replica answered');
  for (const failure of failures) warn(failure);
  for (const { replica } of others.filter(({ report }) => !isDeepStrictEqual(report, worst.report))) {
    warn(
      `this is the answer of ${worst.replica.name}, and ${replica.name} gives another; if that lasts, run net-portico status`,
    );
  }
  return worst.report;
}

interface ExplainOptions extends InspectOptions {
  readonly header?: string[];
  readonly listener?: string;
  readonly from?: string;
}

export async function explain(url: string, options: ExplainOptions) {
  const tooLong = complaintAboutLength({ url, headers: options.header ?? [] });
  if (tooLong) throw new Error(tooLong);
  const query = new URLSearchParams({ url, listener: options.listener ?? '', from: options.from ?? '' });
  for (const line of options.header ?? []) query.append('header', line);
  const answers = await inquire(options, pathOf('explain', options, query), explanationSchema);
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

/**
 * Merges the replicas' status reports. If the gateways hold different configuration, it asks again a few times and
 * keeps only the differences that last, because a change that is still being pushed is not a fault.
 */
async function settledFleet(first: Answers<StatusReport>, askAgain: () => Promise<Answers<StatusReport>>) {
  const fleet = mergeStatuses(first);
  const lookAgain = async () => mergeStatuses(await askAgain()).differences;
  return { ...fleet, differences: await lastingDifferences(fleet.differences, lookAgain) };
}

export async function status(options: InspectOptions) {
  const ask = () => inquire(options, pathOf('status', options), statusSchema);
  const fleet = await settledFleet(await ask(), ask);
  const healthy = isHealthy(fleet);
  print(options.output, { healthy, ...fleet }, statusText);
  process.exitCode = healthy ? 0 : 1;
}

export async function doctor(options: InspectOptions) {
  const path = pathOf('status', options);
  const cluster = await findCluster(options);
  const ask = async (): Promise<Answers<StatusReport>> => {
    if (!cluster) return inquire({ ...options, dev: true }, path, statusSchema);
    return findReplicas(cluster, options)
      .then((replicas) => askAll(replicas, path, statusSchema))
      .catch((error: Error) => ({ answers: [], failures: [error.message] }));
  };
  try {
    const answers = await ask();
    const { systemNamespace, gatewayNamespace } = options;
    const clusterDomain = answers.answers[0]?.report.clusterDomain ?? DEFAULT_INSTALLATION.clusterDomain;
    const installation = { systemNamespace, gatewayNamespace, clusterDomain };
    // These checks parse settings, and so load Envoy's types, which the other commands need not wait for.
    const { checkInstallation } = await import('../diagnostics/doctor/installation.ts');
    const found = cluster ? await checkInstallation(cluster.client, installation) : [];
    const findings = [...found, ...checkService(await settledFleet(answers, ask), installation, found)];
    if (cluster) {
      // This check loads the whole reconciler, which the other commands need not wait for.
      const { checkTransitions } = await import('./transitions.ts');
      const replicas = answers.answers.map(({ replica, report }) => ({ ...replica, release: report.release }));
      findings.push(...(await checkTransitions({ ...cluster, installation, replicas, namespace: options.namespace })));
    }
    print(options.output, { findings }, findingsText);
    process.exitCode = findings.some(({ level }) => level === 'error') ? 1 : 0;
  } finally {
    cluster?.client.close();
  }
}
