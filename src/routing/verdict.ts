import { distinct, type Problem } from '../objects/problem.ts';
import { mountUrl } from './mount.ts';
import { sharedHostNamed } from './plan.ts';
import type { Router } from './router.ts';
import { keyOf, mountKey, type Rule } from './rule.ts';
import { certificateKey } from './tls-contest.ts';
import type { Configuration } from './world.ts';

export interface ServedRule {
  readonly host: string;
  readonly rule: Rule;
  /** The Secret chosen for this host; without one, the listener's default certificate serves. */
  readonly secret: string | undefined;
}

/** What the table made of one KIngress. */
export interface Verdict {
  readonly problems: readonly Problem[];
  /** Something that is neither a fault of the KIngress nor in place yet. */
  readonly waiting: string | undefined;
  readonly served: readonly ServedRule[];
  /** The keys that it holds. */
  readonly held: readonly string[];
  /** The URLs of the mounts that it holds. */
  readonly urls: readonly string[];
}

export function verdictOn(id: string, router: Router, configuration: Configuration): Verdict {
  const plan = router.entries.get(id)?.plan;
  const problems = [...(plan?.problems ?? [])];
  const served: ServedRule[] = [];
  const held: string[] = [];
  const urls: string[] = [];
  let waiting = plan?.waiting;

  for (const claim of plan?.claims ?? []) {
    const host = router.hosts.get(claim.host);
    if (!host) continue;
    const { tls, name } = host;
    const { rules, losses } = host.outcomeOf(claim);
    for (const loss of [...losses, ...(tls?.losses ?? [])]) if (loss.owner === id) problems.push(loss.problem);
    waiting ??= tls?.waiting;
    for (const rule of rules) {
      served.push({ host: name, rule, secret: tls?.[rule.visibility]?.secret });
      held.push(keyOf(name, rule));
    }
    for (const visibility of ['ExternalIP', 'ClusterLocal'] as const) {
      if (tls?.[visibility]?.owner === id) held.push(certificateKey(name, visibility));
    }
    const shared = sharedHostNamed(name, configuration);
    if (shared && claim.mount !== undefined && host.holderOf(claim.mount) === claim) {
      held.push(mountKey(name, claim.mount));
      urls.push(mountUrl(shared, claim.mount, usesHttps(name, router, configuration)));
    }
  }
  return { problems: distinct(problems), waiting, served, held, urls };
}

/** Serving's external scheme says https also where TLS ends in front of the gateway. */
export function usesHttps(host: string, router: Router, { settings, network }: Configuration): boolean {
  return (
    network.externalScheme === 'https' ||
    router.hosts.get(host)?.tls?.ExternalIP !== undefined ||
    settings['certs-secret-name'] !== undefined
  );
}
