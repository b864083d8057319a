import type { KIngress } from '../objects/kingress.ts';
import { Dependencies } from './dependencies.ts';
import type { Endpoints } from './endpoints.ts';
import { remember } from './history.ts';
import { Host } from './host.ts';
import { chooseTls, type HostTls } from './host-tls.ts';
import { type Claim, type Plan, plan, type Rejection, sharedHostNamed } from './plan.ts';
import { inPrecedence } from './precedence.ts';
import { ANY_HOST, keyDigest, type Section } from './rule.ts';
import type { World } from './world.ts';

/** The World, less what the router answers itself. */
export type Facts = Omit<World, 'rulesOf' | 'hasEndpoints'>;
export type FactKind = 'Service' | 'Endpoints' | 'Namespace' | 'Secret' | 'Certificate' | 'Trust' | 'Host';

export interface Entry {
  kingress: KIngress;
  earlier: readonly KIngress[];
  rejection: Rejection | undefined;
  /** The digests of the keys that its status records as held. */
  recorded: string;
  plan: Plan;
}

export interface Changes {
  /** Sections that differ; one that is gone has no rules. */
  readonly sections: Section[];
  /** Hosts whose certificates were chosen anew. */
  readonly tls: Map<string, HostTls | undefined>;
  /** KIngresses whose verdict may differ. */
  readonly touched: Set<string>;
  /** Secrets that some host has stopped reading. */
  readonly releasedSecrets: string[];
}

/** Hand-written placeholders can feed each other's outcome, and a table that will not settle must not stop us. */
const MAX_PASSES = 16;
const NO_PLAN: Plan = { claims: [], problems: [] };

/** The routing table, kept up to date by recomputing only what read something that changed. */
export class Router {
  readonly #facts: Facts;
  readonly #endpoints: Endpoints;
  readonly #entries = new Map<string, Entry>();
  readonly #hosts = new Map<string, Host>();
  readonly #dependencies = new Dependencies<Entry | Host>();
  readonly #staleEntries = new Set<Entry>();
  readonly #staleHosts = new Set<Host>();
  /** Shared hosts whose certificate may have changed, which concerns all their mounts. */
  readonly #staleCertificates = new Set<Host>();

  constructor(facts: Facts, endpoints: Endpoints) {
    this.#facts = facts;
    this.#endpoints = endpoints;
  }

  get entries(): ReadonlyMap<string, Readonly<Entry>> {
    return this.#entries;
  }

  get hosts(): ReadonlyMap<string, Host> {
    return this.#hosts;
  }

  put(kingress: KIngress): void {
    const known = this.#entries.get(kingress.id);
    const entry = known ?? { kingress, earlier: [], rejection: undefined, recorded: '', plan: NO_PLAN };
    entry.earlier = remember(entry.earlier, known?.kingress, kingress);
    if (entry.rejection && entry.kingress.hash !== kingress.hash) {
      entry.earlier = entry.earlier.filter(({ hash }) => hash !== entry.kingress.hash);
      entry.rejection = undefined;
    }
    entry.kingress = kingress;
    this.#entries.set(kingress.id, entry);
    this.#staleEntries.add(entry);
  }

  delete(id: string): void {
    const entry = this.#entries.get(id);
    this.#entries.delete(id);
    if (entry) this.#staleEntries.add(entry);
  }

  /** Takes in what a KIngress's status says. Once a generation is Ready, the earlier ones are of no more use. */
  observe(id: string, recorded: string, ready: boolean): void {
    const entry = this.#entries.get(id);
    if (!entry) return;
    if (ready && entry.earlier.length > 0) {
      entry.earlier = [];
      this.#staleEntries.add(entry);
    }
    if (entry.recorded === recorded) return;
    entry.recorded = recorded;
    for (const claim of entry.plan.claims) {
      const host = this.#hosts.get(claim.host);
      if (host?.reopen(claim)) this.#staleHosts.add(host);
    }
  }

  reject(id: string, message: string): void {
    const entry = this.#entries.get(id);
    if (!entry) return;
    const before = entry.rejection;
    const keeps = !before ? 'earlier generation' : before.keeps === 'earlier generation' ? 'keys' : 'nothing';
    entry.rejection = { message: before?.message ?? message, keeps };
    this.#staleEntries.add(entry);
  }

  invalidate(kind: FactKind, id = ''): void {
    for (const reader of this.#dependencies.readersOf(`${kind} ${id}`)) {
      if (reader instanceof Host) this.#reconsider(reader);
      else this.#staleEntries.add(reader);
    }
  }

  invalidateAll(): void {
    for (const entry of this.#entries.values()) this.#staleEntries.add(entry);
    for (const host of this.#hosts.values()) this.#reconsider(host);
    // A shared host has its certificate before it has a mount.
    for (const { host } of this.#facts.settings['shared-hosts']) this.#reconsider(this.#host(host));
  }

  isRead(kind: FactKind, id: string): boolean {
    return this.#dependencies.isRead(`${kind} ${id}`);
  }

  /** The KIngresses that name a Service. */
  usersOf(service: string): string[] {
    const readers = [...this.#dependencies.readersOf(`Service ${service}`)];
    return readers.flatMap((reader) => (reader instanceof Host ? [] : reader.kingress.id));
  }

  *sections(): Iterable<Section> {
    for (const host of this.#hosts.values()) yield* host.sections();
  }

  /** Adds to `changes`, if some are still to be acted on. */
  recompute(changes: Changes = { sections: [], tls: new Map(), touched: new Set(), releasedSecrets: [] }): Changes {
    // A DomainMapping reads the outcome on its target's host, so one pass may prompt another.
    for (let pass = 0; this.#staleEntries.size > 0 || this.#staleHosts.size > 0; pass++) {
      for (const entry of drain(this.#staleEntries)) if (pass < MAX_PASSES) this.#replan(entry, changes);
      for (const host of drain(this.#staleHosts)) this.#settle(host, changes);
    }
    return changes;
  }

  #reconsider(host: Host): void {
    this.#staleHosts.add(host);
    this.#staleCertificates.add(host);
  }

  #replan(entry: Entry, changes: Changes): void {
    const { id } = entry.kingress;
    const reads = new Set<string>();
    const next = this.#entries.get(id) === entry ? plan(entry, this.#world(reads)) : NO_PLAN;
    this.#dependencies.record(entry, reads);
    for (const claim of entry.plan.claims) this.#hostOf(claim).remove(claim);
    for (const claim of next.claims) this.#hostOf(claim).add(claim);
    entry.plan = next;
    changes.touched.add(id);
  }

  #settle(host: Host, changes: Changes): void {
    const { name } = host;
    const shared = sharedHostNamed(name, this.#facts) !== undefined;
    const records = (owner: string, key: string) =>
      this.#entries.get(owner)?.recorded.includes(keyDigest(key)) ?? false;
    host.settle({
      shared,
      records,
      fallback: name === ANY_HOST ? [] : inPrecedence(this.#hosts.get(ANY_HOST)?.won ?? []),
      touched: (owner) => changes.touched.add(owner),
      changed: (section) => {
        changes.sections.push(section);
        if (section.mount === undefined) this.invalidate('Host', name);
        if (name === ANY_HOST)
          for (const other of this.#hosts.values()) if (other !== host) this.#staleHosts.add(other);
      },
    });

    const reads = new Set<string>();
    const previous = host.tls;
    const contest = { host: name, claims: host.claims, won: host.won, previous, records };
    host.tls = name === ANY_HOST ? undefined : chooseTls(contest, this.#world(reads));
    if (host.tls || previous) changes.tls.set(name, host.tls);
    if (this.#staleCertificates.delete(host) || host.tls?.ExternalIP?.secret !== previous?.ExternalIP?.secret) {
      for (const claim of host.mountClaims()) changes.touched.add(claim.kingress.id);
    }
    for (const key of this.#dependencies.record(host, reads)) {
      if (key.startsWith('Secret ')) changes.releasedSecrets.push(key.slice('Secret '.length));
    }
    if (host.isEmpty && !shared) this.#hosts.delete(name);
  }

  #hostOf(claim: Claim): Host {
    const host = this.#host(claim.host);
    this.#staleHosts.add(host);
    return host;
  }

  #host(name: string): Host {
    const host = this.#hosts.get(name) ?? new Host(name);
    this.#hosts.set(name, host);
    return host;
  }

  #world(reads: Set<string>): World {
    const facts = this.#facts;
    const recording =
      <T>(kind: FactKind, read: (id: string) => T) =>
      (id = '') => {
        reads.add(`${kind} ${id}`);
        return read(id);
      };
    return {
      settings: facts.settings,
      network: facts.network,
      installation: facts.installation,
      loopbackBackends: facts.loopbackBackends,
      service: recording('Service', (id) => facts.service(id)),
      hasEndpoints: recording('Endpoints', (id) => this.#endpoints.has(id)),
      namespaceLabels: recording('Namespace', (name) => facts.namespaceLabels(name)),
      secret: recording('Secret', (id) => facts.secret(id)),
      certificates: recording('Certificate', (dnsName) => facts.certificates(dnsName)),
      hasUpstreamTrust: recording('Trust', () => facts.hasUpstreamTrust()),
      rulesOf: recording('Host', (name) => inPrecedence(this.#hosts.get(name)?.won ?? [])),
    };
  }
}

function drain<T>(set: Set<T>): T[] {
  const items = [...set];
  set.clear();
  return items;
}
