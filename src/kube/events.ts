import { randomBytes } from 'node:crypto';
import type { Logger } from 'pino';
import { EVENTS, pathOf } from '../api/names.ts';
import type { Subject } from '../api/status.ts';
import type { KubeClient } from './client.ts';
import { hasStatus } from './transport.ts';
import { WorkQueue } from './work-queue.ts';

const MAX_SERIES = 2000;
const MAX_MESSAGE_LENGTH = 1024;
const MAX_ATTEMPTS = 10;
const FOLD_MS = 10_000;
/** The API server would answer a second attempt with the same status. */
const FINAL_STATUSES = [400, 403, 404, 422];

interface EventRecorderOptions {
  readonly client: KubeClient;
  readonly component: string;
  readonly log: Logger;
  /** The least time between two writes of one Event. */
  readonly foldMs?: number;
}

/** One Event and its repeats. */
interface Series {
  readonly metadata: { namespace: string; name: string };
  readonly content: object;
  count: number;
  /** The count that the API server has. */
  written: number;
  lastTimestamp: string;
  failures: number;
}

/** Writes Events in the background, one at a time. Events are only advice, so in a flood the oldest are dropped. */
export class EventRecorder {
  readonly #options: EventRecorderOptions;
  /** The series that was recorded least recently comes first. */
  readonly #series = new Map<string, Series>();
  readonly #queue: WorkQueue;
  /** Whether a dropped Event has been logged since the last write that succeeded. */
  #warned = false;

  constructor(options: EventRecorderOptions) {
    this.#options = options;
    this.#queue = new WorkQueue({
      purpose: 'write an Event',
      concurrency: 1,
      log: options.log,
      minIntervalMs: options.foldMs ?? FOLD_MS,
      work: (key) => this.#attempt(key),
    });
  }

  record(subject: Subject, type: 'Normal' | 'Warning', reason: string, text: string): void {
    const { apiVersion, kind, namespace, name, uid } = subject;
    const { component } = this.#options;
    const message = text.length > MAX_MESSAGE_LENGTH ? `${text.slice(0, MAX_MESSAGE_LENGTH - 1)}…` : text;
    const event = { involvedObject: { apiVersion, kind, namespace, name, uid }, type, reason, message };
    const key = JSON.stringify(event);
    const now = new Date().toISOString().replace(/\.\d+/, '');
    const series = this.#series.get(key) ?? {
      metadata: { namespace: namespace || 'default', name: eventName(name) },
      content: { ...event, firstTimestamp: now, source: { component }, reportingComponent: component },
      count: 0,
      written: 0,
      lastTimestamp: now,
      failures: 0,
    };
    series.count++;
    series.lastTimestamp = now;
    series.failures = 0;
    this.#series.delete(key);
    this.#series.set(key, series);
    this.#evict();
    this.#queue.add(key);
  }

  #evict(): void {
    for (const key of this.#series.keys()) {
      if (this.#series.size <= MAX_SERIES) return;
      this.#series.delete(key);
      this.#queue.cancel(key);
    }
  }

  /** Throws if the write is worth another attempt. */
  async #attempt(key: string): Promise<void> {
    const series = this.#series.get(key);
    if (!series) return;
    try {
      await this.#write(series);
      this.#warned = false;
    } catch (error) {
      series.failures++;
      if (!hasStatus(error, ...FINAL_STATUSES) && series.failures < MAX_ATTEMPTS) throw error;
      if (!this.#warned) this.#options.log.warn(`could not write an Event: ${error}`);
      this.#warned = true;
    }
  }

  async #write(series: Series): Promise<void> {
    const { client } = this.#options;
    const { metadata, content, count, lastTimestamp } = series;
    const create = () => client.save(EVENTS, { metadata, ...content, count, lastTimestamp });
    const update = () => client.patch(pathOf(EVENTS, metadata), { count, lastTimestamp });
    try {
      await (series.written > 0 ? update() : create());
    } catch (error) {
      // The API server expires Events, and an earlier write may have landed although its answer was lost.
      if (hasStatus(error, 404) && series.written > 0) await create();
      else if (hasStatus(error, 409)) await update();
      else throw error;
    }
    series.written = count;
  }
}

function eventName(subject: string): string {
  return `${subject.slice(0, 200).replace(/[.-]+$/, '')}.${randomBytes(8).toString('hex')}`;
}
