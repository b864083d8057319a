import { randomBytes } from 'node:crypto';
import type { Logger } from 'pino';
import { ApiError } from './api-error.ts';
import type { KubeClient } from './client.ts';
import { EVENTS, pathOf } from './resources.ts';

const MAX_SERIES = 2000;
const MAX_MESSAGE_LENGTH = 1024;
const MAX_ATTEMPTS = 10;
const FOLD_MS = 10_000;

export interface EventSubject {
  readonly apiVersion: string;
  readonly kind: string;
  readonly namespace?: string | undefined;
  readonly name: string;
  readonly uid?: string | undefined;
}

export interface EventRecorderOptions {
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
  written: number;
  lastTimestamp: string;
  failures: number;
  rest?: NodeJS.Timeout | undefined;
}

/** Writes Events in the background, one at a time. They are advice: under pressure the oldest are dropped. */
export class EventRecorder {
  readonly #options: EventRecorderOptions;
  /** Least recently recorded first. */
  readonly #series = new Map<string, Series>();
  readonly #due = new Set<Series>();
  #writing: Promise<void> | undefined;
  #failing = false;

  constructor(options: EventRecorderOptions) {
    this.#options = options;
  }

  record(subject: EventSubject, type: 'Normal' | 'Warning', reason: string, text: string): void {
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
    if (!series.rest) this.#enqueue(series);
  }

  /** Resolves once every Event that is due has been tried. */
  async flush(): Promise<void> {
    await this.#writing;
  }

  #evict(): void {
    for (const [key, series] of this.#series) {
      if (this.#series.size <= MAX_SERIES) return;
      this.#series.delete(key);
      this.#due.delete(series);
      clearTimeout(series.rest);
    }
  }

  #enqueue(series: Series): void {
    this.#due.add(series);
    this.#writing ??= this.#drain();
  }

  async #drain(): Promise<void> {
    for (const series of this.#due) {
      this.#due.delete(series);
      series.rest = setTimeout(() => {
        series.rest = undefined;
        if (series.written < series.count && series.failures < MAX_ATTEMPTS) this.#enqueue(series);
      }, this.#options.foldMs ?? FOLD_MS).unref();
      try {
        await this.#write(series);
        this.#failing = false;
      } catch (error) {
        const hopeless = error instanceof ApiError && [400, 403, 404, 422].includes(error.status);
        series.failures = hopeless ? MAX_ATTEMPTS : series.failures + 1;
        if (!this.#failing) this.#options.log.warn(`could not write an Event: ${error}`);
        this.#failing = true;
      }
    }
    this.#writing = undefined;
  }

  async #write(series: Series): Promise<void> {
    const { client } = this.#options;
    const { metadata, content, count, lastTimestamp } = series;
    const body = { apiVersion: EVENTS.apiVersion, kind: EVENTS.kind, metadata, ...content, count, lastTimestamp };
    const create = () => client.create(pathOf(EVENTS, { namespace: metadata.namespace }), body);
    const update = () => client.patch(pathOf(EVENTS, metadata), { count, lastTimestamp });
    try {
      await (series.written > 0 ? update() : create());
    } catch (error) {
      const status = error instanceof ApiError ? error.status : 0;
      // The API server expires Events, and an earlier write may have landed although its answer was lost.
      if (status === 404 && series.written > 0) await create();
      else if (status === 409) await update();
      else throw error;
    }
    series.written = count;
  }
}

function eventName(subject: string): string {
  return `${subject.slice(0, 200).replace(/[.-]+$/, '')}.${randomBytes(8).toString('hex')}`;
}
