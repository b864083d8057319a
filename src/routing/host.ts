import { arbitrate, conflict, type Loss, mountHolder, type Records } from './arbitration.ts';
import type { HostTls } from './host-tls.ts';
import type { Claim } from './plan.ts';
import { inPrecedence } from './precedence.ts';
import { mountKey, type Rule, type Section, sameRules } from './rule.ts';

interface Mount {
  claims: readonly Claim[];
  holder: Claim | undefined;
  rules: readonly Rule[];
}

export interface HostContext {
  readonly shared: boolean;
  /** The rules without a host, which apply where a host's own do not. */
  readonly fallback: readonly Rule[];
  readonly records: Records;
  /** Called for each section that differs from the last time; one that is gone has no rules. */
  changed(section: Section): void;
  touched(owner: string): void;
}

const NONE: readonly never[] = [];

/**
 * The claims on one host, and their outcome. A shared host has thousands of mounts and few other rules, so a mount is
 * settled on its own, and is revisited only when a rule that overlaps it changes.
 */
export class Host {
  readonly name: string;
  claims: readonly Claim[] = NONE;
  /** The rules outside mounts that hold their keys, each owner's in its own order. */
  won: readonly Rule[] = NONE;
  tls: HostTls | undefined;
  #losses: readonly Loss[] = NONE;
  #displaced: readonly Rule[] = NONE;
  #rules: readonly Rule[] = NONE;
  #shared = false;
  #mounts: Map<string, Mount> | undefined;
  #staleMounts: Set<string> | undefined;

  constructor(name: string) {
    this.name = name;
  }

  get isEmpty(): boolean {
    return this.claims.length === 0 && !this.#mounts?.size;
  }

  add(claim: Claim): void {
    if (claim.mount === undefined) this.claims = this.claims.concat(claim);
    else this.#editMount(claim.mount, (claims) => claims.concat(claim));
  }

  remove(claim: Claim): void {
    if (claim.mount === undefined) this.claims = this.claims.filter((other) => other !== claim);
    else this.#editMount(claim.mount, (claims) => claims.filter((other) => other !== claim));
  }

  /** Whether the record in a status can change who gets what a claim asks for. If so, it is settled again. */
  reopen(claim: Claim): boolean {
    if (claim.mount === undefined) return this.claims.length > 1 || this.#shared;
    const contested = this.claims.length > 0 || (this.#mounts?.get(claim.mount)?.claims.length ?? 0) > 1;
    if (contested) this.#editMount(claim.mount, (claims) => claims);
    return contested;
  }

  holderOf(prefix: string): Claim | undefined {
    return this.#mounts?.get(prefix)?.holder;
  }

  *mountClaims(): Iterable<Claim> {
    for (const { claims } of this.#mounts?.values() ?? NONE) yield* claims;
  }

  /** The rules of a claim that are served, and why the others are not. */
  outcomeOf(claim: Claim): { rules: readonly Rule[]; losses: readonly Loss[] } {
    const owner = claim.kingress.id;
    const losses = this.#losses.filter((loss) => loss.owner === owner);
    if (claim.mount === undefined) return { rules: this.won.filter((rule) => rule.owner === owner), losses };
    const holder = this.holderOf(claim.mount);
    if (holder === claim) return { rules: claim.rules.filter((rule) => !this.#displaced.includes(rule)), losses };
    const problem = conflict('metadata', mountKey(this.name, claim.mount), holder?.kingress.id ?? '');
    return { rules: NONE, losses: [{ owner, problem }] };
  }

  *sections(): Iterable<Section> {
    if (this.#rules.length > 0) yield this.#section(undefined, this.#rules);
    for (const [prefix, { rules }] of this.#mounts ?? NONE) yield this.#section(prefix, rules);
  }

  /** The section that a request path falls in: the longest mount that it starts with, as in the gateway's tree. */
  sectionFor(path: string): Section {
    for (let end = path.length; this.#mounts && end > 0; end--) {
      const mount = this.#mounts.get(path.slice(0, end));
      if (mount) return this.#section(path.slice(0, end), mount.rules);
    }
    return this.#section(undefined, this.#rules);
  }

  settle(context: HostContext): void {
    const { shared, records } = context;
    const stale = this.#staleMounts ?? new Set<string>();
    this.#staleMounts = undefined;
    for (const prefix of stale) {
      const mount = this.#mounts?.get(prefix);
      if (mount) mount.holder = mountHolder(mount.claims, mount.holder?.kingress.id, records);
      if (mount?.holder) continue;
      this.#mounts?.delete(prefix);
      if (mount?.rules.length) context.changed(this.#section(prefix, NONE));
    }

    const { name: host, claims, won: holding } = this;
    const outcome = arbitrate({ host, shared, claims, holding, records, mountOver: (path) => this.#mountOver(path) });
    this.won = outcome.won;
    this.#losses = outcome.losses.length > 0 ? outcome.losses : NONE;
    this.#displaced = outcome.displaced.length > 0 ? outcome.displaced : NONE;
    for (const claim of claims) context.touched(claim.kingress.id);

    const rules = this.isEmpty ? NONE : withFallback(inPrecedence(this.won), context.fallback);
    if (!sameRules(rules, this.#rules) || shared !== this.#shared) {
      for (const prefix of this.#mounts?.keys() ?? NONE) {
        if (!sameRules(overlapping(rules, prefix), overlapping(this.#rules, prefix))) stale.add(prefix);
      }
      this.#shared = shared;
      context.changed(this.#section(undefined, rules));
    }
    this.#rules = rules;
    for (const prefix of stale) this.#settleMount(prefix, context);
  }

  #settleMount(prefix: string, context: HostContext): void {
    const mount = this.#mounts?.get(prefix);
    const last = mount?.holder?.rules.at(-1);
    if (!mount?.holder || !last) return;
    for (const claim of mount.claims) context.touched(claim.kingress.id);
    const own = mount.holder.rules.filter((rule) => !this.#displaced.includes(rule));
    const ordered = inPrecedence([...own, ...overlapping(this.won, prefix)]);
    const shorter = ordered.findIndex((rule) => rule.visibility === 'ExternalIP' && rule.path.length < prefix.length);
    const rules = withFallback(
      ordered.toSpliced(shorter < 0 ? ordered.length : shorter, 0, slashRedirect(last, prefix)),
      overlapping(context.fallback, prefix),
    );
    if (!sameRules(rules, mount.rules)) context.changed(this.#section(prefix, rules));
    mount.rules = rules;
  }

  #editMount(prefix: string, edit: (claims: readonly Claim[]) => readonly Claim[]): void {
    this.#mounts ??= new Map();
    this.#staleMounts ??= new Set();
    const mount = this.#mounts.get(prefix) ?? { claims: NONE, holder: undefined, rules: NONE };
    mount.claims = edit(mount.claims);
    this.#mounts.set(prefix, mount);
    this.#staleMounts.add(prefix);
  }

  #mountOver(path: string): Claim | undefined {
    for (let end = path.length; this.#mounts && end > 0; end = path.lastIndexOf('/', end - 1)) {
      const holder = this.holderOf(path.slice(0, end));
      if (holder) return holder;
    }
    return undefined;
  }

  #section(mount: string | undefined, rules: readonly Rule[]): Section {
    return { host: this.name, shared: this.#shared, mount, rules };
  }
}

function slashRedirect(mounted: Rule, prefix: string): Rule {
  return { ...mounted, path: prefix, headers: [], splits: [], addsSlash: true, fingerprint: `${mounted.fingerprint}/` };
}

function overlapping(rules: readonly Rule[], prefix: string): Rule[] {
  return rules.filter(({ path }) => path.startsWith(prefix) || prefix.startsWith(path));
}

function withFallback(rules: readonly Rule[], fallback: readonly Rule[]): readonly Rule[] {
  const catchesAll = (rule: Rule) => rule.visibility === 'ExternalIP' && rule.path === '/' && rule.headers.length === 0;
  return fallback.length === 0 || rules.some(catchesAll) ? rules : [...rules, ...fallback];
}
