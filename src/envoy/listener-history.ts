import { resourceOf } from './resources.ts';
import type { ServerName } from './server-names.ts';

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
