import { setTimeout as sleep } from 'node:timers/promises';
import type { Logger } from 'pino';
import { z } from 'zod';
import { idOf, type Manifest, manifestSchema, parseJson } from '../api/manifest.ts';
import type { Resource } from '../api/names.ts';
import { collectionPath, type KubeClient, type Selection } from './client.ts';
import { ApiError, DeadlineError, hasStatus, statusSchema } from './transport.ts';

const WATCH_TIMEOUT_SECONDS = 30;
/** A watch without events is known to work only when it ends on time. So the watch after a failure is a short one. */
const TRIAL_TIMEOUT_SECONDS = 5;
const MISSING_KIND_RETRY_MS = 10_000;
const FIRST_BACKOFF_MS = 100;
const MAX_BACKOFF_MS = 5000;
const MAX_RETRY_AFTER_MS = 30_000;
const HEALTHY_WATCH_MS = 500;
const EXPIRED = 'the watched version has expired; listing again';

/** Why a list or a watch had to start over. A watch that runs to its timeout is routine, and is not reported. */
export type RestartReason = 'expired' | 'stalled' | 'error';

export interface ReflectorOptions extends Selection {
  readonly client: KubeClient;
  readonly resource: Resource;
  readonly log: Logger;
  /** A kind that the cluster does not have counts as empty, and is looked for again. */
  readonly optional?: boolean;
  readonly missingRetryMs?: number;
  /** A watch that stalls in silence is noticed a few seconds after this timeout. */
  readonly watchTimeoutSeconds?: number;
  onPut(manifest: Manifest): void;
  onDelete(id: string): void;
  onRestart?(reason: RestartReason): void;
  /** Whether to remember an id. Other objects are still reported, but not their deletion between two watches. */
  retain?(id: string): boolean;
}

const eventSchema = z.discriminatedUnion('type', [
  z.object({ type: z.enum(['ADDED', 'MODIFIED', 'DELETED']), object: manifestSchema }),
  z.object({ type: z.literal('BOOKMARK'), object: z.object({ metadata: z.object({ resourceVersion: z.string() }) }) }),
  z.object({ type: z.literal('ERROR'), object: statusSchema }),
]);

/** Lists and watches one kind, for ever, and reports each change once. It keeps versions, never objects. */
export class Reflector {
  readonly #options: ReflectorOptions;
  readonly #log: Logger;
  readonly #timeoutSeconds: number;
  readonly #stopping = new AbortController();
  readonly #versions = new Map<string, string>();
  /** Where the next watch starts; `undefined` when a list is due. */
  #position: string | undefined;
  #failures = 0;
  #failure: WatchFailure | undefined;
  #missing = false;
  #seenUpTo = 0;
  #newestChange = 0;

  constructor(options: ReflectorOptions) {
    this.#options = options;
    this.#log = options.log.child({ kind: options.resource.kind });
    const seconds = options.watchTimeoutSeconds ?? Number(process.env.PORTICO_WATCH_TIMEOUT_SECONDS);
    this.#timeoutSeconds = seconds > 0 ? Math.ceil(seconds) : WATCH_TIMEOUT_SECONDS;
  }

  get state(): WatchState {
    const { resource } = this.#options;
    return {
      id: collectionPath(resource, this.#options, {}),
      kind: resource.kind,
      seenUpTo: this.#seenUpTo,
      newestChange: this.#newestChange,
      failure: this.#failure,
    };
  }

  /** Resolves when the first list is complete. It never resolves if the reflector is stopped before that. */
  start(): Promise<void> {
    return new Promise((resolve) => void this.#run(resolve));
  }

  stop(): void {
    this.#stopping.abort();
  }

  /** The caller has fetched an object that `retain` turned down earlier. From now on its deletion is not missed. */
  remember(id: string): void {
    if (!this.#versions.has(id)) this.#versions.set(id, '');
  }

  async #run(onListed: () => void): Promise<void> {
    const { signal } = this.#stopping;
    while (!signal.aborted) {
      let pauseMs = 0;
      try {
        if (this.#position !== undefined) await this.#watch(this.#position);
        else {
          await this.#list();
          if (!signal.aborted) onListed();
          if (this.#missing) pauseMs = this.#options.missingRetryMs ?? MISSING_KIND_RETRY_MS;
        }
      } catch (error) {
        if (!signal.aborted) pauseMs = this.#recover(error);
      }
      if (pauseMs > 0) await sleep(pauseMs, undefined, { signal }).catch(() => {});
    }
  }

  async #list(): Promise<void> {
    const { client, resource, namespace, labelSelector, fieldSelector, optional, retain } = this.#options;
    const { signal } = this.#stopping;
    // The deadline grows with each failure, so that a list that is merely slow gets through in the end.
    const timeoutMs = this.#timeoutSeconds * 1000 * Math.min(1 + this.#failures, 4);
    // Where most objects are thrown away, small pages keep them from setting the size of the heap.
    const paging = { namespace, labelSelector, fieldSelector, signal, timeoutMs, pageSize: retain && 100 };
    const unconfirmed = new Set(this.#versions.keys());
    let position: string | undefined;
    let newestChange = 0;
    try {
      for await (const page of client.pages(resource, paging)) {
        for (const manifest of page.items) {
          unconfirmed.delete(idOf(manifest.metadata));
          this.#put(manifest);
          newestChange = Math.max(newestChange, versionNumber(manifest.metadata.resourceVersion));
        }
        position = page.resourceVersion;
      }
    } catch (error) {
      if (!optional || position !== undefined || !hasStatus(error, 404)) throw error;
      if (!this.#missing) this.#log.info(`the cluster has no ${resource.plural} in ${resource.apiVersion} yet`);
    }
    for (const id of unconfirmed) this.#delete(id);
    this.#missing = position === undefined;
    this.#position = position;
    this.#seenUpTo = versionNumber(position);
    this.#newestChange = newestChange;
    // The count of failures stays until a watch works too, so that a loop of lists and failed watches backs off.
    this.#caughtUp();
  }

  async #watch(resourceVersion: string): Promise<void> {
    const { client, resource } = this.#options;
    const seconds = this.#failure ? Math.min(this.#timeoutSeconds, TRIAL_TIMEOUT_SECONDS) : this.#timeoutSeconds;
    const parameters = { watch: 'true', allowWatchBookmarks: 'true', resourceVersion, timeoutSeconds: `${seconds}` };
    // The server ends a healthy watch on time, so one that outlasts its timeout is stalled.
    const deadline = { timeoutMs: (seconds + Math.min(seconds / 2, 3)) * 1000, signal: this.#stopping.signal };
    const opened = performance.now();
    await client.stream(collectionPath(resource, this.#options, parameters), deadline, (line) => this.#apply(line));
    if (this.#position === resourceVersion && performance.now() - opened < HEALTHY_WATCH_MS) {
      throw new ApiError(0, 'the API server closed the watch at once');
    }
    this.#failures = 0;
    this.#caughtUp();
  }

  #apply(line: string): void {
    const event = eventSchema.safeParse(parseJson(line)).data;
    if (!event) {
      // Watching again from the same place would bring the same line.
      this.#position = undefined;
      throw new ApiError(0, 'the API server sent a malformed watch event');
    }
    if (event.type === 'ERROR') throw new ApiError(event.object.code, event.object.message ?? '', event.object.details);
    if (event.type === 'DELETED') this.#delete(idOf(event.object.metadata));
    else if (event.type !== 'BOOKMARK') this.#put(event.object);
    this.#position = event.object.metadata.resourceVersion ?? this.#position;
    this.#seenUpTo = versionNumber(this.#position);
    if (event.type !== 'BOOKMARK') this.#newestChange = this.#seenUpTo;
    this.#failures = 0;
    this.#caughtUp();
  }

  #put(manifest: Manifest): void {
    const id = idOf(manifest.metadata);
    const version = manifest.metadata.resourceVersion ?? '';
    if (this.#stopping.signal.aborted || (version && this.#versions.get(id) === version)) return;
    try {
      this.#options.onPut(manifest);
    } catch (error) {
      this.#log.error({ err: error, id }, 'could not take in an object');
    }
    if (this.#options.retain?.(id) === false) this.#versions.delete(id);
    else this.#versions.set(id, version);
  }

  #delete(id: string): void {
    if (this.#stopping.signal.aborted) return;
    this.#versions.delete(id);
    try {
      this.#options.onDelete(id);
    } catch (error) {
      this.#log.error({ err: error, id }, 'could not take in a deletion');
    }
  }

  #caughtUp(): void {
    if (this.#failure && this.#failure.error !== EXPIRED) this.#log.info('watching again');
    this.#failure = undefined;
  }

  /** Decides between a new list and a new watch, and returns how long to wait for it. */
  #recover(error: unknown): number {
    const failure = error instanceof ApiError ? error : new ApiError(0, String(error));
    // A version from the future means that the API server's store was restored from a backup.
    const expired = failure.status === 410 || failure.causes.includes('ResourceVersionTooLarge');
    if (expired || failure.status === 404) this.#position = undefined;
    const reason = expired ? 'expired' : failure instanceof DeadlineError ? 'stalled' : 'error';
    if (expired) this.#log.debug(EXPIRED);
    else if (failure.message !== this.#failure?.error) this.#log.warn({ reason }, `${failure.message}; retrying`);
    this.#failure = { since: this.#failure?.since ?? new Date(), error: expired ? EXPIRED : failure.message };
    this.#options.onRestart?.(reason);

    const backoffMs = Math.min(FIRST_BACKOFF_MS * 2 ** this.#failures, MAX_BACKOFF_MS) * (0.5 + Math.random() / 2);
    this.#failures++;
    // The deadline of a stalled request has already served as the pause.
    if (reason === 'stalled') return 0;
    return Math.max(backoffMs, Math.min(failure.retryAfterMs ?? 0, MAX_RETRY_AFTER_MS));
  }
}

/** Kubernetes orders the resource versions of one kind as integers. Any other version counts as the oldest. */
function versionNumber(resourceVersion: string | undefined): number {
  return Number(resourceVersion) || 0;
}

/** A watch that is retried after an ordinary error works again well within this time. */
const LASTING_FAILURE_MS = 15_000;

interface WatchFailure {
  /** When the first of an unbroken series of failures was noticed. */
  readonly since: Date;
  /** The message of the latest failure. */
  readonly error: string;
}

/** Says how far one watch has got, so that replicas can tell which of them has fallen behind. */
export interface WatchState {
  /** The watched path with its selectors, which is the same on every replica. */
  readonly id: string;
  readonly kind: string;
  /** The watch has seen every change up to this resource version. */
  readonly seenUpTo: number;
  /** The resource version of the newest change that it has seen. Unlike `seenUpTo`, a bookmark does not move it. */
  readonly newestChange: number;
  readonly failure: WatchFailure | undefined;
}

export function keepsFailing(watch: WatchState): watch is WatchState & { failure: WatchFailure } {
  return watch.failure !== undefined && Date.now() - watch.failure.since.getTime() >= LASTING_FAILURE_MS;
}
