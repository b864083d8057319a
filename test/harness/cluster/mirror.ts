import type { Logger } from 'pino';
import { idOf } from '../../../src/api/manifest.ts';
import type { Resource } from '../../../src/api/names.ts';
import type { KubeClient } from '../../../src/kube/client.ts';
import { Reflector } from '../../../src/kube/reflector.ts';

export interface Connection {
  readonly client: KubeClient;
  readonly log: Logger;
}

/** The objects of one kind, by `namespace/name`. The API server has validated them, so they are taken to be `T`. */
export class Mirror<T> extends Map<string, T> {
  readonly #reflector: Reflector;
  readonly #listeners: ((id: string, object: T | undefined) => void)[] = [];

  constructor(connection: Connection, resource: Resource, labelSelector?: string) {
    super();
    const update = (id: string, object: T | undefined) => {
      if (object) this.set(id, object);
      else this.delete(id);
      for (const listener of this.#listeners) listener(id, object);
    };
    this.#reflector = new Reflector({
      ...connection,
      resource,
      labelSelector,
      onPut: (manifest) => update(idOf(manifest.metadata), manifest as T),
      onDelete: (id) => update(id, undefined),
    });
  }

  onChange(listener: (id: string, object: T | undefined) => void): void {
    this.#listeners.push(listener);
  }

  start(): Promise<void> {
    return this.#reflector.start();
  }

  stop(): void {
    this.#reflector.stop();
  }
}
