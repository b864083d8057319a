// Decides who gets each key of one host.
import { isTenant, type KIngress } from '../objects/kingress.ts';
import type { Visibility } from '../objects/kingress-spec.ts';
import type { Problem } from '../objects/problem.ts';
import type { Claim } from './plan.ts';
import { keyOf, mountKey, type Rule } from './rule.ts';

/** Whether the status of a KIngress records that it holds a key. */
export type Records = (owner: string, key: string) => boolean;

export interface Loss {
  readonly owner: string;
  readonly problem: Problem;
}

export interface Contest {
  readonly host: string;
  readonly shared: boolean;
  readonly claims: readonly Claim[];
  /** The rules that won the last time. */
  readonly holding: readonly Rule[];
  readonly records: Records;
  /** The holder of the mount at or above a path. */
  mountOver(path: string): Claim | undefined;
}

export interface Outcome {
  /** Each owner's in its own order. */
  readonly won: readonly Rule[];
  readonly losses: readonly Loss[];
  /** Rules of mounts that lost their key to an earlier holder in the same namespace. */
  readonly displaced: readonly Rule[];
}

interface Contender {
  readonly kingress: KIngress;
  readonly recorded: boolean;
  readonly holding: boolean;
}

/** The status comes before this process's memory, because every replica and every restart sees the same status. */
function byRank(a: Contender, b: Contender): number {
  const order = (x: string, y: string) => (x < y ? -1 : x > y ? 1 : 0);
  return (
    Number(b.kingress.origin === 'certificate') - Number(a.kingress.origin === 'certificate') ||
    Number(b.recorded) - Number(a.recorded) ||
    Number(b.holding) - Number(a.holding) ||
    order(a.kingress.createdAt, b.kingress.createdAt) ||
    order(a.kingress.namespace, b.kingress.namespace) ||
    order(a.kingress.name, b.kingress.name)
  );
}

/** A mount goes to one KIngress whole, so that nobody can slip a header match into another's mount. */
export function mountHolder(claims: readonly Claim[], holder: string | undefined, records: Records): Claim | undefined {
  if (claims.length < 2) return claims[0];
  return claims
    .map((claim) => ({
      claim,
      kingress: claim.kingress,
      recorded: records(claim.kingress.id, mountKey(claim.host, claim.mount ?? '')),
      holding: claim.kingress.id === holder,
    }))
    .sort(byRank)[0]?.claim;
}

export function conflict(field: string, key: string, holder: string): Problem {
  return {
    reason: 'RouteConflict',
    field,
    detail: `${key} is held by KIngress "${holder}"`,
    fix: 'change one of the two; this one takes over when the holder goes',
  };
}

export function arbitrate(contest: Contest): Outcome {
  const { host, claims, records } = contest;
  if (claims.length < 2 && !contest.shared) return { won: claims[0]?.rules ?? [], losses: [], displaced: [] };

  const held = new Map(contest.holding.map((rule) => [keyOf(host, rule), rule.owner]));
  const losses: Loss[] = [];
  const lose = (rule: Rule, what: string, holder: string) =>
    losses.push({ owner: rule.owner, problem: conflict(rule.field, what, holder) });
  const evicted = {
    ExternalIP: evictions(contest, 'ExternalIP'),
    ClusterLocal: evictions(contest, 'ClusterLocal'),
  };

  const contenders = new Map<string, (Contender & { rule: Rule })[]>();
  for (const { kingress, rules } of claims) {
    for (const rule of rules) {
      const key = keyOf(host, rule);
      const hostHolder = evicted[rule.visibility].get(kingress.id);
      const mount = contest.mountOver(rule.path);
      if (hostHolder) {
        lose(rule, `${key} is on a host that belongs to one namespace, and`, hostHolder);
      } else if (mount && mount.kingress.namespace !== kingress.namespace) {
        lose(rule, `${key} is inside ${mountKey(host, mount.mount ?? '')}, which`, mount.kingress.id);
      } else {
        const rivals = contenders.get(key) ?? [];
        contenders.set(key, rivals);
        const twin = rivals.length === 0 && mount?.rules.find((other) => keyOf(host, other) === key);
        if (mount && twin)
          rivals.push({ kingress: mount.kingress, rule: twin, recorded: false, holding: !held.has(key) });
        rivals.push({ kingress, rule, recorded: false, holding: held.get(key) === kingress.id });
      }
    }
  }

  const winners = new Set<Rule>();
  const displaced: Rule[] = [];
  for (const [key, rivals] of contenders) {
    const ranked = rivals.map((each) => ({ ...each, recorded: rivals.length > 1 && records(each.kingress.id, key) }));
    const [winner, ...losers] = ranked.sort(byRank);
    if (!winner) continue;
    winners.add(winner.rule);
    for (const { rule } of losers) {
      lose(rule, key, winner.kingress.id);
      if (rule.mount) displaced.push(rule);
    }
  }
  return { won: claims.flatMap(({ rules }) => rules.filter((rule) => winners.has(rule))), losses, displaced };
}

/**
 * A host that a tenant names belongs to one namespace. Claimants are admitted by rank, so that a tenant who comes late
 * neither joins nor evicts those of other namespaces. Returns, for each one turned away, who stands in its way.
 */
function evictions({ host, shared, claims, holding, records }: Contest, visibility: Visibility): Map<string, string> {
  const turnedAway = new Map<string, string>();
  if (shared || !claims.some(({ kingress }) => isTenant(kingress))) return turnedAway;

  const holders = new Set(holding.filter((rule) => rule.visibility === visibility).map(({ owner }) => owner));
  const ranked = claims
    .flatMap(({ kingress, rules }) => {
      const keys = rules.filter((rule) => rule.visibility === visibility).map((rule) => keyOf(host, rule));
      if (keys.length === 0 || kingress.origin === 'certificate') return [];
      return { kingress, recorded: keys.some((key) => records(kingress.id, key)), holding: holders.has(kingress.id) };
    })
    .sort(byRank);

  const admitted: KIngress[] = [];
  for (const { kingress } of ranked) {
    const rival = admitted.find(
      (other) => other.namespace !== kingress.namespace && (isTenant(other) || isTenant(kingress)),
    );
    if (rival) turnedAway.set(kingress.id, rival.id);
    else admitted.push(kingress);
  }
  return turnedAway;
}
