// Decides who gets each key of one host, outside its mounts.

import type { Problem } from '../api/problem.ts';
import type { Claim, Loss, Owner } from '../model/claim.ts';
import { type Claimant, type IsRecorded, mountKey, ranked, ruleKey } from '../model/keys.ts';
import type { Rule, Visibility } from '../model/rule.ts';
import type { Mount } from './mount.ts';

/** A host that is being settled. */
export interface Contest {
  readonly host: string;
  readonly shared: boolean;
  /** The claims outside the mounts. */
  readonly claims: readonly Claim[];
  /** Those of their rules that count as holding their keys, as they won when the host was last settled. */
  readonly holding: readonly Rule[];
  readonly isRecorded: IsRecorded;
  /** Whether an owner that won a key the last time is preferred to its rivals. */
  readonly favorsHolders: boolean;
  /** The held mount at or above a path. Its `rules` are still those that it served when the host was last settled. */
  mountOver(path: string): Mount | undefined;
}

interface Outcome {
  /** The winning rules, each owner's in its own order. */
  readonly won: readonly Rule[];
  readonly losses: readonly Loss[];
  /** Rules of mounts that lost their key to an earlier holder in the same namespace. */
  readonly displaced: readonly Rule[];
}

type RuleClaimant = Omit<Claimant, 'recorded'> & { readonly rule: Rule };

export function conflict(field: string, what: string, holder: Owner): Problem {
  return {
    reason: 'RouteConflict',
    field,
    detail: `${what} is held by ${holder.kind} "${holder.id}"`,
    fix: 'change one of the two; this one takes over when the holder goes',
  };
}

export function arbitrate(contested: Contest): Outcome {
  const { host, claims, isRecorded } = contested;
  if (claims.length < 2 && !contested.shared) return { won: claims[0]?.rules ?? [], losses: [], displaced: [] };

  const losses: Loss[] = [];
  const lose = (rule: Rule, what: string, holder: Owner) =>
    losses.push({ owner: rule.owner, problem: conflict(rule.field, what, holder) });
  const lastHolders = new Map(contested.holding.map((rule) => [ruleKey(host, rule.match), rule.owner]));
  const turnedAway = {
    ExternalIP: otherNamespaces(contested, 'ExternalIP'),
    ClusterLocal: otherNamespaces(contested, 'ClusterLocal'),
  };

  const claimantsByKey = new Map<string, RuleClaimant[]>();
  for (const { owner, rules } of claims) {
    for (const rule of rules) {
      const key = ruleKey(host, rule.match);
      const hostHolder = turnedAway[rule.match.visibility].get(owner.id);
      if (hostHolder) {
        lose(rule, `${key} is on a host that belongs to one namespace, and`, hostHolder);
        continue;
      }
      const mount = contested.mountOver(rule.match.path);
      const mounted = mount?.holder;
      if (mounted && mounted.owner.namespace !== owner.namespace) {
        lose(rule, `${key} is inside ${mountKey(host, mount.prefix)}, which`, mounted.owner);
        continue;
      }
      let claimants = claimantsByKey.get(key);
      if (!claimants) {
        // The mount itself may have a rule with this key.
        const hasKey = (other: Rule) => other.owner === mounted?.owner.id && ruleKey(host, other.match) === key;
        const twin = mounted?.rules.find(hasKey);
        const holding = contested.favorsHolders && (mount?.rules ?? []).some(hasKey);
        claimants = mounted && twin ? [{ owner: mounted.owner, rule: twin, holding }] : [];
        claimantsByKey.set(key, claimants);
      }
      claimants.push({ owner, rule, holding: lastHolders.get(key) === owner.id });
    }
  }

  const winners = new Set<Rule>();
  const displaced: Rule[] = [];
  for (const [key, claimants] of claimantsByKey) {
    const [winner, ...losers] = ranked(
      claimants.map((each) => ({ ...each, recorded: claimants.length > 1 && isRecorded(each.owner.id, key) })),
    );
    if (!winner) continue;
    winners.add(winner.rule);
    for (const { rule } of losers) {
      lose(rule, key, winner.owner);
      if (rule.mount) displaced.push(rule);
    }
  }
  return { won: claims.flatMap(({ rules }) => rules.filter((rule) => winners.has(rule))), losses, displaced };
}

/**
 * A host that a tenant names belongs to one namespace. Owners are admitted in order of rank, so a tenant that comes
 * later can neither join nor evict the owners of another namespace. The result maps the id of each refused owner to the
 * admitted owner that it conflicts with.
 */
function otherNamespaces(contested: Contest, visibility: Visibility): Map<string, Owner> {
  const { host, shared, claims, holding, isRecorded } = contested;
  const turnedAway = new Map<string, Owner>();
  if (shared || !claims.some(({ owner }) => owner.trust === 'tenant')) return turnedAway;

  const isOnListener = (rule: Rule) => rule.match.visibility === visibility;
  const holders = new Set(holding.filter(isOnListener).map(({ owner }) => owner));
  const claimants = claims.flatMap(({ owner, rules }) => {
    const keys = rules.filter(isOnListener).map((rule) => ruleKey(host, rule.match));
    if (keys.length === 0 || owner.trust === 'controller') return [];
    return { owner, recorded: keys.some((key) => isRecorded(owner.id, key)), holding: holders.has(owner.id) };
  });

  const admitted: Owner[] = [];
  for (const { owner } of ranked(claimants)) {
    const rival = admitted.find(
      (other) => other.namespace !== owner.namespace && (other.trust === 'tenant' || owner.trust === 'tenant'),
    );
    if (rival) turnedAway.set(owner.id, rival);
    else admitted.push(owner);
  }
  return turnedAway;
}
