import { isDeepStrictEqual } from 'node:util';
import { gatewayRejected, internalError, type Problem } from '../api/problem.ts';
import type { Inputs } from '../inputs/inputs.ts';
import { withinBorders } from '../model/borders.ts';
import type { Claim, Objection, Owner, Plan, RulesOf, Source } from '../model/claim.ts';
import { Readers, Topic } from '../model/collection.ts';
import { keyDigest } from '../model/keys.ts';
import { isPrivateHost } from '../model/privacy.ts';
import { ANY_HOST, type Rule, type Section } from '../model/rule.ts';
import { Budgets, isWithinAllowance } from './budgets.ts';
import { chooseTls, type HostTls } from './certificates/choice.ts';
import { Fallback } from './fallback.ts';
import { Host, type HostView } from './host.ts';

export interface Entry {
  readonly owner: Owner;
  readonly source: Source;
  readonly plan: Plan;
}

export interface Changes {
  /** The sections that differ. A section that is gone has no rules. */
  readonly sections: Section[];
  /** The hosts whose certificates differ. */
  readonly tls: Map<string, HostTls | undefined>;
  /** The owners whose outcome may differ. */
  readonly touched: Set<string>;
}

/** The read-only part of the table. As with the inputs, each read records itself. */
export type TableView = Omit<Table, 'update' | 'endDraft'>;

/**
 * How often one owner is planned in a pass. Hand-written KIngresses that delegate to each other could otherwise keep
 * changing each other's plans, and the pass would never end.
 */
const MAX_ROUNDS = 16;

export function noChanges(): Changes {
  return { sections: [], tls: new Map(), touched: new Set() };
}

/**
 * The routing table. It is kept up to date by computing again only what read something that has changed.
 *
 * It begins as a draft, which may lack some of the cluster's objects. A draft remembers no decision, so the order in
 * which the objects arrive gives none of them an advantage.
 */
export class Table {
  readonly #inputs: Inputs;
  readonly #sources: readonly Source[];
  readonly #entries = new Map<string, Entry>();
  readonly #hosts = new Map<string, Host>();
  readonly #planners = new Readers();
  readonly #settlers = new Readers();
  readonly #fallback = new Fallback((host) => this.#settlers.invalidate(host));
  readonly #budgets = new Budgets((id) => this.#planners.invalidate(id));
  readonly #topics = { outcome: new Topic(), section: new Topic(), certificate: new Topic(), whole: new Topic() };
  #isDraft = true;

  constructor(inputs: Inputs, sources: readonly Source[]) {
    this.#inputs = inputs;
    this.#sources = sources;
    for (const { owners } of sources) owners.onChange((id) => this.#planners.invalidate(id));
    inputs.heldKeys.onChange((id) => {
      for (const claim of this.#entries.get(id)?.plan.claims ?? []) {
        if (this.#hosts.get(claim.host)?.reopen(claim)) this.#settlers.invalidate(claim.host);
      }
    });
  }

  /** An owner's plan. The caller also depends on what has become of that owner's claims. */
  entry(id: string): Entry | undefined {
    this.#topics.outcome.read(id);
    return this.#entries.get(id);
  }

  entries(): ReadonlyMap<string, Entry> {
    this.#topics.whole.read();
    return this.#entries;
  }

  hosts(): ReadonlyMap<string, HostView> {
    this.#topics.whole.read();
    return this.#hosts;
  }

  /**
   * Returns a host. The caller depends only on the section of `mount` or, without one, on the section outside mounts.
   */
  host(name: string, mount = ''): HostView | undefined {
    this.#topics.section.read(name + mount);
    return this.#hosts.get(name);
  }

  /** The host of a claim that came from `entry`, which has recorded the dependency already. */
  hostOf(claim: Claim): HostView | undefined {
    return this.#hosts.get(claim.host);
  }

  certificatesOf(host: string): HostTls | undefined {
    this.#topics.certificate.read(host);
    return this.#hosts.get(host)?.tls;
  }

  isPrivate(host: string): boolean {
    return isPrivateHost(host, this.#inputs.settings);
  }

  hasAuthorizationServer(): boolean {
    return this.#inputs.settings['extauthz-host'] !== undefined;
  }

  readonly rulesOf: RulesOf = (name: string): readonly Rule[] => this.host(name)?.ordered ?? [];

  *sections(): Iterable<Section> {
    for (const host of this.#hosts.values()) yield* host.sections();
  }

  /** Called once the table has been updated with every object of the cluster. */
  endDraft(): void {
    this.#isDraft = false;
  }

  /** Brings the table up to date, and adds what differs to `changes`. It yields between steps, so that it can pause. */
  *update(changes: Changes): Generator<void> {
    // A shared host is in the table even without claims, so that its certificate is served before its first mount.
    for (const { host } of this.#inputs.settings['shared-hosts']) if (!this.#hosts.has(host)) this.#staleHost(host);

    const rounds = new Map<string, number>();
    // A plan that delegates reads the outcome on its target's host, so one round may prompt another.
    while (this.#planners.hasStale || this.#settlers.hasStale) {
      for (const id of this.#planners.takeStale()) {
        const round = rounds.get(id) ?? 0;
        rounds.set(id, round + 1);
        if (round < MAX_ROUNDS) this.#replan(id, changes);
        else this.#planners.rest(id);
        yield;
      }
      for (const name of this.#settlers.takeStale()) {
        const host = this.#hosts.get(name);
        if (host) yield* this.#settle(host, changes);
        yield;
      }
    }
    if (!this.#isDraft) for (const source of this.#sources) source.settled?.();
    if (changes.touched.size + changes.tls.size > 0) this.#topics.whole.changed();
  }

  #replan(id: string, changes: Changes): void {
    const source = this.#sources.find(({ owners }) => owners.peek(id));
    const owner = source?.owners.peek(id);
    for (const claim of this.#entries.get(id)?.plan.claims ?? []) this.#staleHost(claim.host).remove(claim);
    if (source && owner) {
      const plan = this.#planners.run(id, () => withinBorders(this.#plan(source, owner), this.#inputs));
      for (const claim of plan.claims) this.#staleHost(claim.host).add(claim);
      this.#entries.set(id, { owner, source, plan });
    } else {
      this.#planners.dispose(id);
      this.#entries.delete(id);
      this.#budgets.release(id);
    }
    this.#touch(id, changes);
  }

  /** An exception becomes a problem of the owner. Otherwise one object would crash every replica. */
  #plan(source: Source, owner: Owner): Plan {
    try {
      const plan = source.plan(owner, this.rulesOf, this.#objectionTo(source, owner));
      const problem = this.#budgets.spend(owner, plan);
      return problem ? this.#smallFallback(source, owner, problem) : plan;
    } catch (error) {
      this.#budgets.release(owner.id);
      return { claims: [], problems: [internalError(error)] };
    }
  }

  /** An owner that is over its namespace's budget falls back as after a NACK, if that takes none of the budget. */
  #smallFallback(source: Source, owner: Owner, problem: Problem): Plan {
    const plan = source.plan(owner, this.rulesOf, { count: 1, problem });
    return isWithinAllowance(plan) ? plan : { claims: [], problems: [problem] };
  }

  /** A rejection applies only to the version of the owner that was rejected. */
  #objectionTo(source: Source, owner: Owner): Objection | undefined {
    const rejection = this.#inputs.rejection(`owner ${owner.id}`);
    if (!rejection || rejection.version !== source.versionOf(owner, this.rulesOf)) return undefined;
    return { count: rejection.count, problem: gatewayRejected('spec', `this ${owner.kind}`, rejection.message) };
  }

  *#settle(host: Host, changes: Changes): Generator<void> {
    const { name } = host;
    const inputs = this.#inputs;
    const isRecorded = (owner: string, key: string) => inputs.heldKeys.peek(owner)?.includes(keyDigest(key)) ?? false;
    const shared = inputs.sharedHost(name);
    const previous = host.tls;
    try {
      yield* host.settle({
        shared,
        isRecorded,
        favorsHolders: !this.#isDraft,
        fallback: (needed) => this.#fallback.for(name, needed),
        touched: (owner) => this.#touch(owner, changes),
        changed: (section) => {
          changes.sections.push(section);
          this.#topics.section.changed(name + (section.mount ?? ''));
        },
      });
      // Choosing the certificate reads the shared hosts, so the host is settled again when those change.
      const settled = { name, claims: host.claims, won: host.won, previous, isRecorded };
      if (name !== ANY_HOST) host.tls = this.#settlers.run(name, () => chooseTls(settled, inputs));
    } catch (error) {
      host.fail(internalError(error));
      for (const claim of host.claims) this.#touch(claim.owner.id, changes);
    }

    if (name === ANY_HOST) this.#fallback.set(host.ordered);
    if (!isDeepStrictEqual(host.tls, previous)) {
      changes.tls.set(name, host.tls);
      this.#topics.certificate.changed(name);
    }
    if (host.isEmpty && !shared) {
      this.#hosts.delete(name);
      this.#settlers.dispose(name);
    }
  }

  /** Why the rules without a host are not served on every host, if that is so. */
  fallbackProblem(): Problem | undefined {
    return this.#fallback.problem();
  }

  #touch(id: string, changes: Changes): void {
    changes.touched.add(id);
    this.#topics.outcome.changed(id);
  }

  #staleHost(name: string): Host {
    const host = this.#hosts.get(name) ?? new Host(name);
    this.#hosts.set(name, host);
    this.#settlers.invalidate(name);
    return host;
  }
}
