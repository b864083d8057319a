import type { Logger } from 'pino';
import { idOf, type Manifest } from '../api/manifest.ts';
import { KINGRESSES, type Resource, SECRETS } from '../api/names.ts';
import type { KubeClient } from '../kube/client.ts';
import { Reflector, type ReflectorOptions, type RestartReason, type WatchState } from '../kube/reflector.ts';
import type { Reconciler } from '../reconciler/reconciler.ts';
import { WATCHED_KINDS } from '../reconciler/watched-kinds.ts';

/** A cluster counts as large from this many KIngresses on. Its table is drafted in batches of the same size. */
const LARGE_CLUSTER = 500;

type WatchOptions = Omit<ReflectorOptions, 'client' | 'log' | 'onRestart'>;

/** All the watches of one replica. */
export class Watches {
  readonly #client: KubeClient;
  readonly #reconciler: Reconciler;
  readonly #log: Logger;
  readonly #reflectors: Reflector[] = [];
  #secrets: Reflector | undefined;

  constructor(client: KubeClient, reconciler: Reconciler, log: Logger) {
    this.#client = client;
    this.#reconciler = reconciler;
    this.#log = log;
  }

  get states(): WatchState[] {
    return this.#reflectors.map(({ state }) => state);
  }

  /** The caller starts the reflector. */
  add(options: WatchOptions): Reflector {
    const { kind } = options.resource;
    const onRestart = (reason: RestartReason) => this.#reconciler.metrics.watchRestarts.inc({ kind, reason });
    const reflector = new Reflector({ ...options, client: this.#client, log: this.#log, onRestart });
    this.#reflectors.push(reflector);
    return reflector;
  }

  /** Resolves once the reconciler has the first list of every kind. Secrets come last, when it knows which it wants. */
  async fillCaches(onLargeCluster: () => void): Promise<void> {
    await this.#listAllButSecrets(onLargeCluster);
    this.#reconciler.prepare();
    this.#secrets = this.#feed(SECRETS, { retain: (id) => this.#reconciler.secrets.wants(id) });
    await this.#secrets.start();
  }

  /** The watch passed over this Secret while nobody wanted it, and must now notice if it goes. */
  rememberSecret(id: string): void {
    this.#secrets?.remember(id);
  }

  stop(): void {
    for (const reflector of this.#reflectors) reflector.stop();
  }

  /** An API server takes longest over the KIngresses. Once the other kinds are there, the table is drafted meanwhile. */
  async #listAllButSecrets(onLargeCluster: () => void): Promise<void> {
    const { systemNamespace } = this.#reconciler.inputs.installation;
    const others = WATCHED_KINDS.filter(({ resource }) => resource !== KINGRESSES && resource !== SECRETS);
    let awaited: 'other kinds' | 'KIngresses' | 'nothing' = 'other kinds';
    let count = 0;

    const draft = () => {
      if (awaited === 'KIngresses') this.#reconciler.draft();
    };
    const onPut = (manifest: Manifest) => {
      this.#reconciler.set(KINGRESSES, idOf(manifest.metadata), manifest);
      if (awaited === 'nothing') return;
      count++;
      if (count === LARGE_CLUSTER) onLargeCluster();
      // By the next turn of the event loop, the request for the next page has gone out.
      if (count % LARGE_CLUSTER === 0) setImmediate(draft);
    };

    const kingressList = this.#feed(KINGRESSES, { onPut }).start();
    await Promise.all(
      others.map(({ resource, optional, systemNamespaceOnly, labelSelector }) =>
        this.#feed(resource, { optional, labelSelector, namespace: systemNamespaceOnly && systemNamespace }).start(),
      ),
    );
    awaited = 'KIngresses';
    await kingressList;
    awaited = 'nothing';
  }

  #feed(resource: Resource, options: Partial<WatchOptions>): Reflector {
    return this.add({
      resource,
      onPut: (manifest) => this.#reconciler.set(resource, idOf(manifest.metadata), manifest),
      onDelete: (id) => this.#reconciler.set(resource, id, undefined),
      ...options,
    });
  }
}
