import { distinct, type Problem } from '../api/problem.ts';
import type { SharedHost } from '../features/mounts/shared-hosts.ts';
import type { Inputs } from '../inputs/inputs.ts';
import { certificateKey, mountKey, ruleKey } from '../model/keys.ts';
import { ANY_HOST, type Rule } from '../model/rule.ts';
import type { TableView } from './table.ts';

export interface ServedRule {
  readonly host: string;
  readonly rule: Rule;
  /** The Secret chosen for this host. Without one, the listener's default certificate serves. */
  readonly secret: string | undefined;
}

interface HeldMount {
  readonly host: string;
  readonly url: string;
  /** Why the shared host has no certificate yet. */
  readonly waiting: string | undefined;
}

/** What the table made of one owner. */
export interface Verdict {
  readonly problems: readonly Problem[];
  /** What the owner is waiting for, through no fault of its own. What a mount is waiting for is in `mounts`. */
  readonly waiting: string | undefined;
  readonly served: readonly ServedRule[];
  /** The keys that it holds. */
  readonly held: readonly string[];
  /** The mounts that it holds. The first one is the one that is published. */
  readonly mounts: readonly HeldMount[];
}

export function verdictOn(id: string, table: TableView, inputs: Inputs): Verdict {
  const plan = table.entry(id)?.plan;
  const problems: (readonly Problem[])[] = [plan?.problems ?? []];
  const served: ServedRule[] = [];
  const held: string[] = [];
  const mounts: HeldMount[] = [];
  let waiting = plan?.waiting;

  for (const claim of plan?.claims ?? []) {
    const host = table.hostOf(claim);
    if (!host) continue;
    const { name } = host;
    // When a host's certificate changes, the table notifies the owners outside its mounts only. A mount therefore reads
    // it with `certificatesOf`, which records the dependency.
    const tls = claim.mount ? table.certificatesOf(name) : host.tls;
    const outcome = host.outcomeOf(claim);
    const tlsProblems = (tls?.losses ?? []).filter(({ owner }) => owner === id).map(({ problem }) => problem);
    const overLimit = name === ANY_HOST ? table.fallbackProblem() : undefined;
    problems.push(outcome.problems, tlsProblems, overLimit ? [overLimit] : []);

    for (const rule of outcome.rules) {
      served.push({ host: name, rule, secret: tls?.[rule.match.visibility]?.secret });
      held.push(ruleKey(name, rule.match));
    }
    for (const visibility of ['ExternalIP', 'ClusterLocal'] as const) {
      if (tls?.[visibility]?.owner === id) held.push(certificateKey(name, visibility));
    }
    if (!claim.mount) {
      waiting ??= tls?.waiting;
      continue;
    }
    const shared = inputs.sharedHost(name);
    if (!shared || host.mount(claim.mount.prefix)?.holder !== claim) continue;
    // The record of a mount also says that its holder has been able to serve.
    if (!claim.mount.isUnproven) held.push(mountKey(name, claim.mount.prefix));
    mounts.push({ host: name, url: mountUrl(shared, claim.mount.prefix, table, inputs), waiting: tls?.waiting });
  }
  return { problems: distinct(problems.flat()), waiting, served, held, mounts };
}

export function mountUrl(shared: SharedHost, prefix: string, table: TableView, inputs: Inputs): string {
  return `${originOf(shared, table, inputs)}${prefix}${shared.finalSlash === 'required' ? '/' : ''}`;
}

export function originOf(shared: SharedHost, table: TableView, inputs: Inputs): string {
  const scheme = shared.tls || usesHttps(shared.host, table, inputs) ? 'https' : 'http';
  return shared.url ?? `${scheme}://${shared.host}`;
}

/** Serving's external scheme says https also where TLS ends in front of the gateway. */
export function usesHttps(host: string, table: TableView, { settings, network }: Inputs): boolean {
  return (
    network.externalScheme === 'https' ||
    table.certificatesOf(host)?.ExternalIP !== undefined ||
    settings['certs-secret-name'] !== undefined
  );
}
