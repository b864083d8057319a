import { randomUUID } from 'node:crypto';
import { EventEmitter } from 'node:events';
import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import { idOf, type Manifest, secretData } from '../../api/manifest.ts';
import { NETWORKING_GROUP, PORTICO_API } from '../../api/names.ts';
import type { Subject, Versioned } from '../../api/status.ts';
import type { Reconciler } from '../../reconciler/reconciler.ts';
import type { Api } from '../../status/job.ts';

interface RaisedEvent {
  readonly subject: Subject;
  readonly type: 'Normal' | 'Warning';
  readonly reason: string;
  readonly message: string;
}

export function objectKey({ apiVersion, kind, metadata }: Manifest): string {
  return `${kind}${apiVersion.includes('/') ? `.${apiVersion.split('/')[0]}` : ''} ${idOf(metadata)}`;
}

/** As much of an API server as the reconciler relies on: identities, generations, versions and statuses. */
export class MemoryApi extends EventEmitter<{ event: [RaisedEvent]; change: [key: string] }> implements Api {
  readonly #objects = new Map<string, Manifest>();
  readonly #reconcilers = new Set<Reconciler>();
  #version = 0;
  #lastCreationMs = 0;

  get(key: string): Manifest | undefined {
    return this.#objects.get(key);
  }

  keys(): Iterable<string> {
    return this.#objects.keys();
  }

  /** Starts a reconciler on the objects that are there. Returns a message for each one that it could not read. */
  attach(reconciler: Reconciler): Map<string, string> {
    this.#reconcilers.add(reconciler);
    const errors = new Map<string, string>();
    const load = (isWanted: (kind: string) => boolean) => {
      for (const [key, manifest] of this.#objects) {
        const error = isWanted(manifest.kind) && this.#deliver(manifest, manifest, [reconciler]);
        if (error) errors.set(key, error);
      }
    };
    load((kind) => kind !== 'Secret');
    reconciler.prepare();
    load((kind) => kind === 'Secret');
    reconciler.start();
    return errors;
  }

  detach(reconciler: Reconciler): void {
    this.#reconcilers.delete(reconciler);
  }

  /** Returns why the object could not be read, in which case its last version stays. */
  apply(typed: Manifest): string | undefined {
    const key = objectKey(typed);
    const known = this.#objects.get(key);
    const uid = known?.metadata.uid ?? typed.metadata.uid ?? randomUUID();
    const generation = (known?.metadata.generation ?? 0) + (known && isDeepStrictEqual(known.spec, typed.spec) ? 0 : 1);
    const creationTimestamp = known?.metadata.creationTimestamp ?? typed.metadata.creationTimestamp ?? this.#now();
    const { resourceVersion } = known?.metadata ?? {};
    const manifest = {
      ...typed,
      metadata: { ...typed.metadata, uid, generation, creationTimestamp, resourceVersion },
      // A status that some cluster once wrote proves nothing here.
      ...((key.startsWith(`Ingress.${NETWORKING_GROUP} `) || typed.apiVersion === PORTICO_API) && {
        status: known?.status,
      }),
    };
    return isDeepStrictEqual(manifest, known) ? undefined : this.#store(manifest);
  }

  delete(key: string): void {
    const manifest = this.#objects.get(key);
    this.#objects.delete(key);
    if (manifest) this.#deliver(manifest, undefined);
    this.emit('change', key);
  }

  async fetchSecret(id: string): Promise<Manifest | undefined> {
    return this.#objects.get(`Secret ${id}`);
  }

  /** Our patches name every field of a status, so merging one comes down to leaving out its nulls. */
  async writeStatus(object: Versioned, patch: object): Promise<boolean> {
    const status: unknown = JSON.parse(JSON.stringify(patch, (_, value) => value ?? undefined));
    return this.#update(object, (manifest) => ({ ...manifest, status }));
  }

  async writeFinalizers(object: Versioned, finalizers: readonly string[]): Promise<void> {
    this.#update(object, (manifest) => ({
      ...manifest,
      metadata: { ...manifest.metadata, finalizers: [...finalizers] },
    }));
  }

  async save(manifest: Manifest): Promise<void> {
    const key = objectKey(manifest);
    if (this.#objects.get(key)?.metadata.resourceVersion !== manifest.metadata.resourceVersion) {
      throw new Error(`${key} has changed since it was read`);
    }
    this.#store(manifest);
  }

  event(subject: Subject, type: RaisedEvent['type'], reason: string, message: string): void {
    this.emit('event', { subject, type, reason, message });
  }

  #update(
    { apiVersion, kind, resourceVersion, ...metadata }: Versioned,
    change: (manifest: Manifest) => Manifest,
  ): boolean {
    const manifest = this.#objects.get(objectKey({ apiVersion, kind, metadata }));
    return manifest?.metadata.resourceVersion === resourceVersion && this.#store(change(manifest)) === undefined;
  }

  #store(content: Manifest): string | undefined {
    const manifest = { ...content, metadata: { ...content.metadata, resourceVersion: String(++this.#version) } };
    const error = this.#deliver(manifest, manifest);
    if (error) return error;
    this.#objects.set(objectKey(manifest), manifest);
    this.emit('change', objectKey(manifest));
    return undefined;
  }

  #deliver(
    object: Manifest,
    content: Manifest | undefined,
    to: Iterable<Reconciler> = this.#reconcilers,
  ): string | undefined {
    try {
      for (const reconciler of to) {
        // A reconciler reads a Secret only once it needs it, when no error could name the file any more.
        if (content && objectKey(content).startsWith('Secret ')) secretData(content);
        reconciler.set(object, idOf(object.metadata), content);
      }
      return undefined;
    } catch (error) {
      if (!(error instanceof z.ZodError)) throw error;
      const faults = error.issues.map(({ path, message }) => `${z.core.toDotPath(path)}: ${message}`);
      return `${object.kind} "${idOf(object.metadata)}": ${faults.join('; ')}; correct that field`;
    }
  }

  /** The time is strictly increasing, so that the first of two objects in a folder is the older. */
  #now(): string {
    this.#lastCreationMs = Math.max(Date.now(), this.#lastCreationMs + 1);
    return new Date(this.#lastCreationMs).toISOString();
  }
}
