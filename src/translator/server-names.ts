// Which filter chain answers which server name.

import { StringValueSchema } from '@bufbuild/protobuf/wkt';
import { BY_KEY } from '../api/manifest.ts';
import { action, and, byValue, firstMatch, type Matcher, nested, valueIs, valueMatches } from '../envoy/matcher.ts';
import { resourceOf } from '../envoy/resources.ts';
import { extension } from '../envoy/wire.ts';
import { ServerNameInputSchema } from '../generated/envoy/extensions/matching/common_inputs/network/v3/network_inputs_pb.js';
import type { Served } from '../table/certificates/choice.ts';

/** A host or a wildcard, and the Secret that it is served with. */
export type ServerName = readonly [name: string, secret: string];

/** Envoy limits the size of a regular expression. The hosts of a deeper wildcard are listed one by one. */
const MAX_WILDCARD_LABELS = 10;

const SNI = extension('sni', ServerNameInputSchema, {});

/** The hosts under one wildcard share one entry, so that a new Service there does not change the listener. */
export class ServerNames {
  readonly #keyByHost = new Map<string, string>();
  readonly #entries = new Map<string, { readonly entry: ServerName; hosts: number }>();

  get isEmpty(): boolean {
    return this.#entries.size === 0;
  }

  /** Returns whether the entries have changed. */
  set(host: string, served: Served | undefined): boolean {
    const wildcard = served?.wildcard && labelsIn(host) <= MAX_WILDCARD_LABELS ? served.wildcard : undefined;
    const entry: ServerName | undefined = served && [wildcard ?? host, served.secret];
    if (this.#keyByHost.get(host) === entry?.join(' ')) return false;
    const removed = this.#leave(host);
    const added = entry !== undefined && this.#join(host, entry);
    return removed || added;
  }

  /** Returns whether the host was the last one of its entry. */
  #leave(host: string): boolean {
    const key = this.#keyByHost.get(host) ?? '';
    const shared = this.#entries.get(key);
    if (!shared) return false;
    this.#keyByHost.delete(host);
    shared.hosts--;
    if (shared.hosts === 0) this.#entries.delete(key);
    return shared.hosts === 0;
  }

  /** Returns whether the host is the first one of its entry. */
  #join(host: string, entry: ServerName): boolean {
    const key = entry.join(' ');
    const shared = this.#entries.get(key) ?? { entry, hosts: 0 };
    this.#entries.set(key, shared);
    this.#keyByHost.set(host, key);
    shared.hosts++;
    return shared.hosts === 1;
  }

  /** Sorted, so that every replica builds the same bytes. */
  entries(): ServerName[] {
    return [...this.#entries].sort(BY_KEY).map(([, { entry }]) => entry);
  }

  secrets(): string[] {
    return [...this.#entries.values()].map(({ entry: [, secret] }) => secret);
  }
}

export function useChain(name: string) {
  return action(extension(name, StringValueSchema, { value: name }));
}

/** An exact name, else a wildcard, else the default. A chain is named for its Secret. */
export function chainMatcher(entries: readonly ServerName[], defaultSecret: string | undefined): Matcher {
  const wildcards = entries.filter(([name]) => name.startsWith('*.'));
  const exact = entries.filter(([name]) => !name.startsWith('*.'));

  const byDefault = defaultSecret ? { onNoMatch: useChain(defaultSecret) } : {};
  const matchers = wildcards.map(([name, secret]) => ({ predicate: under(name), onMatch: useChain(secret) }));
  const byWildcard = { ...firstMatch(matchers), ...byDefault };
  if (exact.length === 0) return wildcards.length > 0 ? byWildcard : byDefault;

  const map = Object.fromEntries(exact.map(([name, secret]) => [name, useChain(secret)]));
  return { ...byValue(SNI, map), ...(wildcards.length > 0 ? { onNoMatch: nested(byWildcard) } : byDefault) };
}

/** A wildcard stands for exactly one label, so the suffix is not enough. */
function under(wildcard: string) {
  const regex = `[-0-z]+(?:\\.[-0-z]+){${labelsIn(wildcard) - 1}}`;
  const suffix = { matchPattern: { case: 'suffix', value: wildcard.slice('*'.length) } } as const;
  return and([valueIs(SNI, suffix), valueMatches(SNI, regex)]);
}

function labelsIn(name: string): number {
  return name.split('.').length;
}

const KEPT_VERSIONS = 32;

/** Remembers the server names in the latest versions of the TLS listeners, since a gateway reports only a version. */
export class ListenerHistory {
  /** The order is that of their last use. */
  readonly #byVersion = new Map<string, readonly ServerName[]>();

  record(listener: Uint8Array, entries: readonly ServerName[]): void {
    this.#keep(resourceOf('', listener).version, entries);
  }

  /** A version that is forgotten, or that another process built, counts as empty. */
  entriesOf(version: string): readonly ServerName[] {
    const entries = this.#byVersion.get(version);
    if (entries) this.#keep(version, entries);
    return entries ?? [];
  }

  #keep(version: string, entries: readonly ServerName[]): void {
    this.#byVersion.delete(version);
    this.#byVersion.set(version, entries);
    for (const old of [...this.#byVersion.keys()].slice(0, -KEPT_VERSIONS)) this.#byVersion.delete(old);
  }
}
