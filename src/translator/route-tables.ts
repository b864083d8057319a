import { isDeepStrictEqual } from 'node:util';
import type { RouteOptions } from '../envoy/config.ts';
import type { Resources } from '../envoy/resources.ts';
import { shardOf } from '../envoy/shard-of.ts';
import { isPrivateHost } from '../model/privacy.ts';
import { ANY_HOST, type Rule, type Section } from '../model/rule.ts';
import { hostMetadata } from './features.ts';
import { type Layout, ONE_TABLE, ROOT_TABLE, rootTable, scope, tableNames } from './shards.ts';
import { type EncodedMount, mountBranches, plainVirtualHost, routeTable, sharedVirtualHost } from './virtual-host.ts';

/** Hosts with the same rules and privacy share a virtual host: a Service's three cluster-local names cost Envoy one. */
interface Group {
  readonly key: string;
  readonly rules: readonly Rule[];
  hosts: readonly string[];
  bytes: Uint8Array | undefined;
}

interface Table {
  name: string;
  readonly groups: Map<string, Group>;
  /** The mounts by shared host, then by prefix. */
  readonly mounts: Map<string, Map<string, EncodedMount>>;
}

const NO_RULES: readonly Rule[] = [];

/** The route tables of one layout: a single table, or that many shards. */
export class RouteTables {
  readonly options: RouteOptions;
  readonly #resources: Resources;
  readonly #tables: readonly Table[];
  readonly #groupOf = new Map<string, Group>();
  readonly #unencoded = new Set<Group>();
  /** Rules that can match in any shard: those without a host, and those of a shared host outside its mounts. */
  readonly #everywhere = new Map<string, Section>();
  /** The hosts that are not shared, and yet have mounts. They need the filters that a shared host does. */
  readonly #strippingHosts = new Set<string>();
  #layout: Layout;

  constructor(resources: Resources, layout: Layout, options: RouteOptions) {
    this.options = options;
    this.#resources = resources;
    this.#layout = layout;
    this.#tables = tableNames(layout).map((name) => ({ name, groups: new Map(), mounts: new Map() }));
    resources.set('scopes', ROOT_TABLE, scope(ROOT_TABLE));
    this.#publishLayout();
  }

  /** Whether the routes that these tables have encoded, and the shard that each is in, hold for another layout too. */
  fit({ shards }: Layout, options: RouteOptions): boolean {
    return shards === this.#layout.shards && isDeepStrictEqual(options, this.options);
  }

  /** The shared hosts decide which shard a request goes to, so other hosts make another layout, with other names. */
  setLayout(layout: Layout): void {
    const names = tableNames(layout);
    const keepsTables = names[0] === this.#tables[0]?.name && layout.policiesInUse === this.#layout.policiesInUse;
    this.#layout = layout;
    if (keepsTables) {
      this.#publishRoot();
      return;
    }
    this.withdraw();
    for (const [index, name] of names.entries()) this.#table(index).name = name;
    this.#publishLayout();
  }

  withdraw(): void {
    for (const { name } of this.#tables) {
      this.#resources.delete('routes', name);
      this.#resources.delete('scopes', name);
    }
  }

  apply(section: Section): void {
    const { host, shared, mount, rules } = section;
    if (mount !== undefined) {
      this.#setMount(mount, section);
      return;
    }
    this.#noteStrippedPrefixes(section);
    const everywhere = shared || host === ANY_HOST;
    this.#setHost(host, everywhere ? [] : rules);
    if (everywhere && (rules.length > 0 || section.mounts)) this.#everywhere.set(host, section);
    else if (!this.#everywhere.delete(host)) return;
    for (const table of this.#tables) this.#publish(table);
  }

  /** Encodes the virtual hosts that have changed. It yields after each, so that assembling a table is quick. */
  *encodeHosts(): Generator<void> {
    for (const group of this.#unencoded) {
      if (group.hosts.length > 0) this.#bytesOf(group);
      yield;
    }
    this.#unencoded.clear();
  }

  #noteStrippedPrefixes({ host, shared, rules }: Section): void {
    const wasNeeded = this.#strippingHosts.size > 0;
    if (!shared && rules.some(({ mount }) => mount)) this.#strippingHosts.add(host);
    else this.#strippingHosts.delete(host);
    if (wasNeeded !== this.#strippingHosts.size > 0) this.#publishRoot();
  }

  #bytesOf(group: Group): Uint8Array {
    group.bytes ??= plainVirtualHost(group.hosts, group.rules, this.options);
    return group.bytes;
  }

  #setMount(prefix: string, section: Section): void {
    const { host, rules } = section;
    const table = this.#tableFor(prefix.split('/'));
    const mounts = table.mounts.get(host) ?? new Map<string, EncodedMount>();
    const referring = Object.keys(hostMetadata(rules)).length > 0 ? rules : NO_RULES;
    if (rules.length > 0) mounts.set(prefix, { branches: mountBranches(prefix, rules, this.options), referring });
    else mounts.delete(prefix);
    if (mounts.size > 0) table.mounts.set(host, mounts);
    else table.mounts.delete(host);
    this.#publish(table);
  }

  #setHost(host: string, rules: readonly Rule[]): void {
    const table = this.#tableFor(host.split('.', 2));
    const left = this.#groupOf.get(host);
    if (left) {
      left.hosts = left.hosts.filter((other) => other !== host);
      left.bytes = undefined;
      this.#unencoded.add(left);
      if (left.hosts.length === 0) table.groups.delete(left.key);
      this.#groupOf.delete(host);
    }
    if (rules.length > 0) {
      const fingerprints = rules.map(({ fingerprint }) => fingerprint).join();
      const key = isPrivateHost(host, this.options.privacy) ? `${fingerprints} private` : fingerprints;
      const group = table.groups.get(key) ?? { key, rules, hosts: [], bytes: undefined };
      group.hosts = group.hosts.concat(host).sort();
      group.bytes = undefined;
      this.#unencoded.add(group);
      table.groups.set(key, group);
      this.#groupOf.set(host, group);
    }
    if (left || rules.length > 0) this.#publish(table);
  }

  /** The words are a mount's segments, or a host's first two labels. */
  #tableFor(words: readonly string[]): Table {
    const { shards } = this.#layout;
    return this.#table(shards === 0 ? 0 : shardOf(words, shards));
  }

  #table(index: number): Table {
    const table = this.#tables[index];
    if (!table) throw new RangeError('a shard lies outside the layout');
    return table;
  }

  #publishRoot(): void {
    this.#resources.set('routes', ROOT_TABLE, rootTable(this.#layout, this.#strippingHosts.size > 0));
  }

  #publishLayout(): void {
    this.#publishRoot();
    for (const table of this.#tables) {
      this.#resources.set('scopes', table.name, scope(table.name));
      this.#publish(table);
    }
  }

  #publish(table: Table): void {
    this.#resources.set('routes', table.name, () => this.#assemble(table.name, [table]));
    if (this.#layout.shards === 0) return;
    // A listener from before the shards serves its open connections for a while, and needs current routes for them.
    this.#resources.setUnlisted('routes', ONE_TABLE, () => this.#assemble(ONE_TABLE, this.#tables));
  }

  /** Everything is sorted, so that every replica builds the same bytes whatever order its events came in. */
  #assemble(name: string, tables: readonly Table[]): Uint8Array[] {
    const groups = tables.flatMap((table) => inKeyOrder(table.groups));
    const plain = groups.map((group) => this.#bytesOf(group));
    const mounted = tables.flatMap(({ mounts }) => [...mounts.keys()]);
    const named = new Set([...this.#everywhere.keys(), ...mounted]);
    if (this.options.authorizesMisses) named.add(ANY_HOST);
    const special = [...named].sort().map((host) => {
      const rest = this.#everywhere.get(host) ?? { rules: [] };
      if (host === ANY_HOST) return this.#otherHosts(rest.rules, groups, named);
      const ofHost = tables.flatMap(({ mounts }) => inKeyOrder(mounts.get(host) ?? new Map<string, EncodedMount>()));
      return sharedVirtualHost(host, ofHost, rest, this.#layout, this.options);
    });
    return routeTable(name, [...plain, ...special.flat()], this.options);
  }

  /**
   * The virtual hosts for all names that have none of their own in a table. Private names get a second one, or the
   * rules without a host would answer for them on the external listener group.
   */
  #otherHosts(rules: readonly Rule[], groups: readonly Group[], named: ReadonlySet<string>): Uint8Array[] {
    const { 'private-domains': domains, 'shared-hosts': sharedHosts } = this.options.privacy;
    const isUnclaimed = (host: string) => {
      const group = this.#groupOf.get(host);
      return !named.has(host) && !(group && groups.includes(group));
    };
    const exact = [...new Set([...domains, ...sharedHosts.map(({ host }) => host)])].filter(isUnclaimed);
    const privateNames = [...domains.map((domain) => `*.${domain}`), ...exact];
    const lists = privateNames.length > 0 ? [[ANY_HOST], privateNames] : [[ANY_HOST]];
    return lists.map((hosts) => plainVirtualHost(hosts, rules, this.options));
  }
}

function inKeyOrder<T>(map: ReadonlyMap<string, T>): T[] {
  return [...map.keys()].sort().flatMap((key) => map.get(key) ?? []);
}
