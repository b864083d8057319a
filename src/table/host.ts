import { isDeepStrictEqual } from 'node:util';
import type { Problem } from '../api/problem.ts';
import type { SharedHost } from '../features/mounts/shared-hosts.ts';
import type { Claim, Loss } from '../model/claim.ts';
import { COPIES_PER_RULE, inPrecedence } from '../model/precedence.ts';
import { isPublic, type MountsSummary, overlap, type Rule, type Section, sameRules } from '../model/rule.ts';
import { arbitrate, type Contest } from './arbitration.ts';
import type { HostTls } from './certificates/choice.ts';
import { catchesAll, Mount } from './mount.ts';

interface HostContext extends Pick<Contest, 'isRecorded' | 'favorsHolders'> {
  readonly shared: SharedHost | undefined;
  /** Returns the rules without a host. `needed` says whether this host's own rules leave some requests unanswered. */
  fallback(needed: boolean): readonly Rule[];
  /** Called for each section that differs from the last time. A section that is gone has no rules. */
  changed(section: Section): void;
  /** Called for each owner whose outcome may differ. */
  touched(owner: string): void;
}

const NONE: readonly never[] = [];

/** The read-only part of a Host. */
export type HostView = Readonly<Omit<Host, 'add' | 'remove' | 'reopen' | 'settle' | 'fail'>>;

/**
 * The claims on one host, and their outcome. A shared host has thousands of mounts and few other rules, so a mount is
 * settled on its own, and is revisited only when a rule that overlaps it changes.
 */
export class Host {
  readonly name: string;
  /** The claims outside mounts. */
  claims: readonly Claim[] = NONE;
  /** The rules outside mounts that hold their keys, each owner's in its own order. */
  won: readonly Rule[] = NONE;
  /** The same rules, in the order in which they are tried. */
  ordered: readonly Rule[] = NONE;
  tls: HostTls | undefined;
  #losses: readonly Loss[] = NONE;
  #displaced: readonly Rule[] = NONE;
  /** `ordered`, and then the rules without a host. */
  #rules: readonly Rule[] = NONE;
  #shared = false;
  // Most hosts have no mounts, and there may be tens of thousands of hosts, so these are made on demand.
  #mounts: Map<string, Mount> | undefined;
  #staleMounts: Set<Mount> | undefined;
  /** The mounts whose strays are redirected even where the host's `/` rule matches. */
  #mountsBeforeRoot: Set<Mount> | undefined;
  #summary: MountsSummary | undefined;

  constructor(name: string) {
    this.name = name;
  }

  get isEmpty(): boolean {
    return this.claims.length === 0 && !this.#mounts?.size;
  }

  add(claim: Claim): void {
    const claimed = claim.mount ? this.#staleMount(claim.mount.prefix) : this;
    claimed.claims = claimed.claims.concat(claim);
    if (!claim.mount) this.#reopenMountsNear(claim);
  }

  remove(claim: Claim): void {
    const claimed = claim.mount ? this.#staleMount(claim.mount.prefix) : this;
    claimed.claims = claimed.claims.filter((other) => other !== claim);
    if (!claim.mount) this.#reopenMountsNear(claim);
  }

  /**
   * Called when the held keys in an owner's status have changed. Returns whether the claim may have a rival, in which
   * case the caller must settle the host again.
   */
  reopen(claim: Claim): boolean {
    if (!claim.mount) {
      this.#reopenMountsNear(claim);
      return this.claims.length > 1 || this.#shared;
    }
    const contested = this.claims.length > 0 || (this.mount(claim.mount.prefix)?.claims.length ?? 0) > 1;
    if (contested) this.#staleMount(claim.mount.prefix);
    return contested;
  }

  mount(prefix: string): Pick<Mount, 'claims' | 'holder'> | undefined {
    return this.#mounts?.get(prefix);
  }

  *mountClaims(): Iterable<Claim> {
    for (const { claims } of this.#mounts?.values() ?? NONE) yield* claims;
  }

  /** The rules of a claim that are served, and why the others are not. */
  outcomeOf(claim: Claim): { rules: readonly Rule[]; problems: readonly Problem[] } {
    const { id } = claim.owner;
    const problems = this.#losses.filter(({ owner }) => owner === id).map(({ problem }) => problem);
    if (!claim.mount) return { rules: this.won.filter(({ owner }) => owner === id), problems };
    const mount = this.#mounts?.get(claim.mount.prefix);
    const lost = mount?.problemOf(claim);
    if (mount?.holder !== claim) return { rules: NONE, problems: lost ? [lost] : NONE };
    return { rules: claim.rules.filter((rule) => !this.#displaced.includes(rule)), problems };
  }

  *sections(): Iterable<Section> {
    if (this.#rules.length > 0 || this.#summary) yield this.#section();
    for (const mount of this.#mounts?.values() ?? NONE) if (mount.holder) yield this.#section(mount);
  }

  /** The section that a request path falls in. */
  sectionFor(path: string): Section {
    return this.#section(this.#heldMountOver(path));
  }

  /** Decides who holds what. It yields after each mount, so that the caller can pause. */
  *settle(context: HostContext): Generator<void> {
    const { isRecorded, favorsHolders } = context;
    const shared = context.shared !== undefined;
    const { name: host, claims } = this;
    const holding = favorsHolders ? this.won : NONE;
    const mountOver = (path: string) => this.#heldMountOver(path);
    const contest = { host, shared, claims, holding, isRecorded, favorsHolders, mountOver };
    const stale = this.#staleMounts ?? new Set<Mount>();
    this.#staleMounts = undefined;
    for (const mount of stale) {
      mount.chooseHolder(contest);
      if (mount.claims.length === 0) this.#mounts?.delete(mount.prefix);
      this.#noteStrays(mount);
      yield;
    }

    const { won, losses, displaced } = arbitrate(contest);
    const overLimit = new Set<string>();
    const displacedBefore = this.#displaced;
    this.won = won;
    this.ordered = inPrecedence(won, overLimit);
    const allLosses = [...losses, ...[...overLimit].map((owner) => ({ owner, problem: tooManyCopies(host) }))];
    this.#losses = allLosses.length > 0 ? allLosses : NONE;
    this.#displaced = displaced.length > 0 ? displaced : NONE;
    for (const claim of claims) context.touched(claim.owner.id);
    for (const { mount } of [...displacedBefore, ...displaced]) {
      const affected = mount && this.#mounts?.get(mount.prefix);
      if (affected) stale.add(affected);
    }

    const fallback = context.fallback(!this.isEmpty && this.#leavesRequests());
    const before = this.#rules;
    this.#rules = fallback.length > 0 ? [...this.ordered, ...fallback] : this.ordered;
    const rulesChanged = !sameRules(this.#rules, before);
    const summary = this.#summarize(context.shared);
    if (rulesChanged || shared !== this.#shared || !isDeepStrictEqual(summary, this.#summary)) {
      this.#shared = shared;
      this.#summary = summary;
      context.changed(this.#section());
    }
    for (const mount of (rulesChanged && this.#mounts?.values()) || NONE) {
      const near = (rules: readonly Rule[]) => rules.filter(({ match }) => overlap(match.path, mount.prefix));
      if (!sameRules(near(this.#rules), near(before))) stale.add(mount);
      yield;
    }
    for (const mount of stale) {
      this.#arrange(mount, fallback, context);
      yield;
    }
  }

  /** Tells every owner on the host that it could not be settled. The host's sections stay as they were. */
  fail(problem: Problem): void {
    this.#losses = this.claims.map(({ owner }) => ({ owner: owner.id, problem }));
  }

  #arrange(mount: Mount, fallback: readonly Rule[], context: HostContext): void {
    const { rules } = mount;
    for (const claim of mount.claims) context.touched(claim.owner.id);
    mount.arrange(mount.holder?.rules.filter((rule) => !this.#displaced.includes(rule)) ?? NONE, this.won, fallback);
    if (!sameRules(rules, mount.rules)) context.changed(this.#section(mount));
  }

  #noteStrays(mount: Mount): void {
    this.#mountsBeforeRoot ??= new Set();
    if (mount.holder?.rules[0]?.mount?.strays === 'always') this.#mountsBeforeRoot.add(mount);
    else this.#mountsBeforeRoot.delete(mount);
  }

  #summarize(shared: SharedHost | undefined): MountsSummary | undefined {
    if (!shared || !this.#mounts?.size) return undefined;
    const { depth, authorizationPaths } = shared;
    if (shared.strays === 'off') return { depth, authorizationPaths, strays: 'off' };
    return { depth, authorizationPaths, strays: this.#mountsBeforeRoot?.size ? 'always' : 'unrouted' };
  }

  /**
   * Whether some requests match none of the host's rules, so that it needs the rules without a host. A cluster-local
   * host with a `/` rule does not need them, because it must answer 404 on the public listener.
   */
  #leavesRequests(): boolean {
    if (this.won.some((rule) => catchesAll(rule, '/'))) return false;
    const clusterLocal = !this.#mounts?.size && !this.won.some(isPublic);
    return !(clusterLocal && this.won.some(({ match }) => match.path === '/' && match.headers.length === 0));
  }

  #staleMount(prefix: string): Mount {
    this.#mounts ??= new Map();
    this.#staleMounts ??= new Set();
    const mount = this.#mounts.get(prefix) ?? new Mount(this.name, prefix);
    this.#mounts.set(prefix, mount);
    this.#staleMounts.add(mount);
    return mount;
  }

  /**
   * Marks as stale the mounts that a claim's rules overlap, because such a rule can block a mount that is not
   * `namespaced`.
   */
  #reopenMountsNear({ rules }: Claim): void {
    if (!this.#mounts) return;
    const paths = [...new Set(rules.map(({ match }) => match.path))].filter((path) => path !== '/');
    if (paths.length === 0) return;
    for (const { prefix, claims } of this.#mounts.values()) {
      if (!claims[0]?.mount?.namespaced && paths.some((path) => overlap(path, prefix))) this.#staleMount(prefix);
    }
  }

  #heldMountOver(path: string): Mount | undefined {
    for (let end = path.length; this.#mounts && end > 0; end = path.lastIndexOf('/', end - 1)) {
      const mount = this.#mounts.get(path.slice(0, end));
      if (mount?.holder) return mount;
    }
    return undefined;
  }

  #section(mount?: Mount): Section {
    const place = { host: this.name, shared: this.#shared, mount: mount?.prefix };
    return mount ? { ...place, rules: mount.rules } : { ...place, rules: this.#rules, mounts: this.#summary };
  }
}

function tooManyCopies(host: string): Problem {
  return {
    reason: 'LimitExceeded',
    field: 'spec.rules',
    detail: `beside others on ${host}, its header matches would need more than the limit of ${COPIES_PER_RULE} copies for each rule, so it is tried last`,
    fix: 'list the longer paths before the header matches',
  };
}
