import { ANY_HOST, type Rule, type Section } from '../routing/rule.ts';
import type { SharedHost } from '../settings/shared-hosts.ts';
import type { Resources } from './resources.ts';
import { ROOT_SCOPE, rootTable, scope, shardOfHost, shardOfMount, shardTableName } from './shards.ts';
import { mountBranch, plainVirtualHost, routeTable, sharedVirtualHost } from './virtual-host.ts';

export const ONE_TABLE = 'routes';

/** Hosts with the same rules share a virtual host: a Service's three cluster-local names cost Envoy one. */
interface Group {
  readonly key: string;
  readonly rules: readonly Rule[];
  hosts: readonly string[];
  bytes: Uint8Array | undefined;
}

interface Table {
  readonly name: string;
  readonly groups: Map<string, Group>;
  /** Encoded branches by shared host, then by prefix. */
  readonly mounts: Map<string, Map<string, Uint8Array>>;
}

/** The route tables of one layout: a single table, or that many shards. */
export class RouteTables {
  readonly shards: number;
  readonly #resources: Resources;
  readonly #tables: readonly Table[];
  readonly #groupOf = new Map<string, Group>();
  /** Rules that can match in any shard: those without a host, and those of a shared host outside its mounts. */
  readonly #everywhere = new Map<string, readonly Rule[]>();

  constructor(resources: Resources, shards: number) {
    this.shards = shards;
    this.#resources = resources;
    const names = shards === 0 ? [ONE_TABLE] : Array.from({ length: shards }, (_, index) => shardTableName(index));
    this.#tables = names.map((name) => ({ name, groups: new Map(), mounts: new Map() }));
    for (const table of this.#tables) this.#publish(table);
    if (shards === 0) return;
    for (const key of [ROOT_SCOPE, ...names.keys()]) resources.set('scopes', shardTableName(key), scope(key));
  }

  setSharedHosts(sharedHosts: readonly SharedHost[]): void {
    if (this.shards > 0) this.#resources.set('routes', shardTableName(ROOT_SCOPE), rootTable(this.shards, sharedHosts));
  }

  withdraw(): void {
    for (const name of [shardTableName(ROOT_SCOPE), ...this.#tables.map((table) => table.name)]) {
      this.#resources.delete('routes', name);
      this.#resources.delete('scopes', name);
    }
  }

  apply({ host, shared, mount, rules }: Section): void {
    if (mount !== undefined) {
      this.#setMount(host, mount, rules);
      return;
    }
    const everywhere = shared || host === ANY_HOST;
    this.#setHost(host, everywhere ? [] : rules);
    if (everywhere && rules.length > 0) this.#everywhere.set(host, rules);
    else if (!this.#everywhere.delete(host)) return;
    for (const table of this.#tables) this.#publish(table);
  }

  #setMount(host: string, prefix: string, rules: readonly Rule[]): void {
    const table = this.#table((count) => shardOfMount(prefix, count));
    const branches = table.mounts.get(host) ?? new Map<string, Uint8Array>();
    if (rules.length > 0) branches.set(prefix, mountBranch(prefix, rules));
    else branches.delete(prefix);
    if (branches.size > 0) table.mounts.set(host, branches);
    else table.mounts.delete(host);
    this.#publish(table);
  }

  #setHost(host: string, rules: readonly Rule[]): void {
    const table = this.#table((count) => shardOfHost(host, count));
    const left = this.#groupOf.get(host);
    if (left) {
      left.hosts = left.hosts.filter((other) => other !== host);
      left.bytes = undefined;
      if (left.hosts.length === 0) table.groups.delete(left.key);
      this.#groupOf.delete(host);
    }
    if (rules.length > 0) {
      const key = rules.map(({ fingerprint }) => fingerprint).join();
      const group = table.groups.get(key) ?? { key, rules, hosts: [], bytes: undefined };
      group.hosts = group.hosts.concat(host).sort();
      group.bytes = undefined;
      table.groups.set(key, group);
      this.#groupOf.set(host, group);
    }
    if (left || rules.length > 0) this.#publish(table);
  }

  #table(shardAmong: (count: number) => number): Table {
    const table = this.#tables[this.shards === 0 ? 0 : shardAmong(this.shards)];
    if (!table) throw new RangeError('a shard lies outside the layout');
    return table;
  }

  #publish(table: Table): void {
    this.#resources.set('routes', table.name, () => this.#assemble(table));
  }

  /** Sorted, so that every replica builds the same bytes whatever order its events came in. */
  #assemble({ name, groups, mounts }: Table): Uint8Array {
    const plain = inKeyOrder(groups).map((group) => {
      group.bytes ??= plainVirtualHost(group.hosts, group.rules);
      return group.bytes;
    });
    const special = [...new Set([...this.#everywhere.keys(), ...mounts.keys()])].sort().map((host) => {
      const rules = this.#everywhere.get(host) ?? [];
      if (host === ANY_HOST) return [plainVirtualHost([host], rules)];
      return sharedVirtualHost(host, inKeyOrder(mounts.get(host) ?? new Map<string, Uint8Array>()), rules);
    });
    return routeTable(name, [plain, ...special], this.shards > 0);
  }
}

function inKeyOrder<T>(map: ReadonlyMap<string, T>): T[] {
  return [...map.keys()].sort().flatMap((key) => map.get(key) ?? []);
}
