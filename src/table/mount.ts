import type { Problem } from '../api/problem.ts';
import type { Claim, ClaimedMount, Owner } from '../model/claim.ts';
import { type Claimant, mountKey, ranked, ruleKey } from '../model/keys.ts';
import { inPrecedence } from '../model/precedence.ts';
import { isPublic, overlap, type Rule } from '../model/rule.ts';
import { type Contest, conflict } from './arbitration.ts';

/**
 * The claims on one prefix of a shared host. One owner gets the whole mount, so that another cannot take a part of its
 * requests with a header match.
 */
export class Mount {
  readonly host: string;
  readonly prefix: string;
  claims: readonly Claim[] = [];
  holder: Claim | undefined;
  rules: readonly Rule[] = [];
  /** Why claims are kept out by a rule outside the mounts. */
  #blocked: Map<Claim, Problem> | undefined;

  constructor(host: string, prefix: string) {
    this.host = host;
    this.prefix = prefix;
  }

  chooseHolder(around: Contest): void {
    const key = mountKey(this.host, this.prefix);
    const contested = this.claims.length > 1 || around.claims.length > 0;
    const last = around.favorsHolders ? this.holder : undefined;
    const isLast = (claim: Claim) => last !== undefined && (claim.owner.id === last.owner.id || takeTurns(claim, last));
    const claimants = this.claims.map((claim) => ({
      claim,
      owner: claim.owner,
      recorded: contested && around.isRecorded(claim.owner.id, key),
      // No status records an unproven holder, so no other replica could agree with this one's memory of it.
      holding: isLast(claim) && !claim.mount?.isUnproven,
    }));
    this.#blocked = undefined;
    this.holder = undefined;
    for (const claimant of ranked(claimants)) {
      const problem = this.#obstacle(claimant, around);
      if (problem) {
        this.#blocked ??= new Map();
        this.#blocked.set(claimant.claim, problem);
      } else if (!this.holder || precedes(claimant.claim, this.holder)) {
        this.holder = claimant.claim;
      }
    }
  }

  /** Why a claim does not hold the mount. One that only waits for its turn has no problem. */
  problemOf(claim: Claim): Problem | undefined {
    const { holder } = this;
    if (holder === claim || (holder && takeTurns(claim, holder))) return undefined;
    return (
      this.#blocked?.get(claim) ?? (holder && conflict('metadata', mountKey(this.host, this.prefix), holder.owner))
    );
  }

  /**
   * Orders the holder's rules among the others of the host that can match the prefix, or a path below it. `fallback` are
   * the rules without a host.
   */
  arrange(own: readonly Rule[], won: readonly Rule[], fallback: readonly Rule[]): void {
    const { prefix, holder } = this;
    if (!holder) {
      this.rules = [];
      return;
    }
    const concerns = (rule: Rule) => overlap(rule.match.path, `${prefix}/`);
    const ordered = inPrecedence([...own, ...won.filter(concerns)]);
    const firstShorter = ordered.findIndex((rule) => isPublic(rule) && rule.match.path.length < prefix.length);
    const inside = firstShorter < 0 ? ordered : ordered.slice(0, firstShorter);
    // A Route's rules match every path of its mount. Only a hand-written KIngress that is labelled like a Route can
    // leave some paths to the host's shorter rules.
    const answersAll = inside.some((rule) => catchesAll(rule, `${prefix}/`));
    const shorter = answersAll ? [] : [...ordered.slice(inside.length), ...fallback.filter(concerns)];
    this.rules = [...inside, ...barePrefixRules(prefix, own, holder.rules), ...shorter];
  }

  /**
   * Returns the conflict that keeps a claim from holding the mount, if there is one. Unless the prefix contains the
   * namespace, a tenant can choose any prefix through a label or a name. Such a mount must not take requests from
   * another namespace's rule that ranks higher.
   */
  #obstacle(claimant: Claimant & { claim: Claim }, { claims, holding, isRecorded }: Contest): Problem | undefined {
    const { mount } = claimant.claim;
    if (!mount || mount.namespaced || claimant.recorded) return undefined;
    for (const { owner, rules } of claims) {
      if (owner.namespace === claimant.owner.namespace) continue;
      for (const rule of rules) {
        if (!isPublic(rule) || !sharesSegments(rule.match.path, mount.prefix, mount.base)) continue;
        const key = ruleKey(this.host, rule.match);
        const holds = holding.some((other) => other.owner === owner.id && ruleKey(this.host, other.match) === key);
        const [winner] = ranked([claimant, { owner, holding: holds, recorded: isRecorded(owner.id, key) }]);
        if (winner === claimant) continue;
        return conflict('metadata', `${mountKey(this.host, this.prefix)} overlaps ${key}, which`, owner);
      }
    }
    return undefined;
  }
}

/** Whether the host's `precedence` decides between two claims on a mount, so that they are in no conflict. */
export function takeTurns(a: Contender, b: Contender): boolean {
  return a.owner.namespace === b.owner.namespace && a.mount?.precedence !== b.mount?.precedence;
}

interface Contender {
  readonly owner: Pick<Owner, 'namespace'>;
  readonly mount: Pick<ClaimedMount, 'precedence'> | undefined;
}

function precedes(a: Claim, b: Claim): boolean {
  const by = (key: 'isLeaving' | 'isUnproven' | 'precedence') =>
    Number(a.mount?.[key] ?? 0) - Number(b.mount?.[key] ?? 0);
  return takeTurns(a, b) && (by('isLeaving') || by('isUnproven') || by('precedence')) < 0;
}

/** Whether a path lies at, below or above a mount. A path above all the host's mounts, such as `/`, does not count. */
function sharesSegments(path: string, prefix: string, base: string): boolean {
  return !base.startsWith(path) && overlap(path.endsWith('/') ? path : `${path}/`, `${prefix}/`);
}

export function catchesAll(rule: Rule, path: string): boolean {
  return isPublic(rule) && rule.match.path === path && rule.match.headers.length === 0;
}

/** The rules for the prefix without its final slash. `own` are those of the `claimed` rules that hold their keys. */
function barePrefixRules(prefix: string, own: readonly Rule[], claimed: readonly Rule[]): Rule[] {
  const last = claimed.at(-1);
  if (!last?.mount) return [];
  const bare = { pathType: 'exact', path: prefix } as const;
  const redirect: Rule = {
    ...last,
    match: { ...bare, visibility: 'ExternalIP', headers: [] },
    action: { type: 'redirect', path: `${prefix}/` },
    fingerprint: `${last.fingerprint}/`,
  };
  const { strip, optionalSlash } = last.mount;
  if (strip && !optionalSlash) return [redirect];

  const forwards = own
    .filter(({ match }) => match.path === `${prefix}/`)
    .map((rule) => ({ ...rule, match: { ...rule.match, ...bare }, fingerprint: `${rule.fingerprint}-` }));
  // A browser resolves a page's relative links against its address, which therefore needs the slash. An application
  // that keeps its prefix knows that itself, and may redirect the other way.
  const forBrowsers: Rule[] = strip
    ? [{ ...redirect, match: { ...redirect.match, navigation: true }, fingerprint: `${redirect.fingerprint}?` }]
    : [];
  const answersAll = forwards.some(({ match }) => match.headers.length === 0);
  return [...forBrowsers, ...forwards, ...(answersAll ? [] : [redirect])];
}
