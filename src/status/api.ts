import type { Manifest } from '../objects/manifest.ts';

/** The object that an Event is about, or that is written to. */
export interface Subject {
  readonly apiVersion: string;
  readonly kind: string;
  readonly namespace: string;
  readonly name: string;
  readonly uid?: string;
}

/** One version of an object. */
export interface Versioned extends Subject {
  readonly resourceVersion: string;
}

/** What the reconciler asks of an API server, or of the folder that stands in for one. */
export interface Api {
  fetchSecret(id: string): Promise<Manifest | undefined>;
  /**
   * Applies a JSON merge patch to the status. This and `writeFinalizers` apply only to the version that was seen. If
   * the object has moved on they do nothing, and the watch will bring the newer version.
   */
  writeStatus(object: Versioned, patch: object): Promise<void>;
  writeFinalizers(object: Versioned, finalizers: readonly string[]): Promise<void>;
  /** Creates one of our own ConfigMaps or Secrets, or replaces the version that it names. It throws on a conflict. */
  save(manifest: Manifest): Promise<void>;
  /** Reads a path of the API server that is no object's. A folder has none. */
  readonly readPath?: (path: string) => Promise<unknown>;
  event(subject: Subject, type: 'Normal' | 'Warning', reason: string, message: string): void;
}
