// Only a replica with a gateway hears what that gateway rejects. It acts on that at once, and records it in a ConfigMap,
// whether it leads or not. So the leader can report it, and every replica and every restart builds the same.
import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import { parseJson } from '../api/manifest.ts';
import { REJECTIONS_NAME, settingsSubject } from '../api/names.ts';
import { MEMORY_MS } from '../inputs/clock.ts';
import type { Inputs, Rejection, RejectionSubject } from '../inputs/inputs.ts';
import { Reader } from '../model/collection.ts';
import type { Api, JobOptions } from '../status/job.ts';

const KEY = 'rejections.json';
/**
 * The record keeps the newest entries. An old one does no harm, because it applies to one version of its subject only.
 */
const MAX_ENTRIES = 500;

/** The record is a JSON map from each subject to this. It is stored in users' clusters. */
const recordSchema = z.record(
  z.string(),
  z.object({ version: z.string(), message: z.string(), count: z.number(), at: z.number() }),
);

export function describeRejection(subject: string, message: string): string {
  const what = subject.replace(/^owner /, 'routes of ').replace(/ (\S+)$/, ' "$1"');
  return `a gateway refused the ${what}: ${message}`;
}

export class RejectionRecord {
  readonly #inputs: Inputs;
  readonly #reader = new Reader();
  /** What this replica has heard, and the record does not show yet. */
  readonly #heard = new Map<string, Rejection>();

  constructor(inputs: Inputs) {
    this.#inputs = inputs;
  }

  /** Several gateways that report the same before the next pass count once. */
  hear(subject: RejectionSubject, version: string, message: string): void {
    const known = this.#inputs.rejections.peek(subject);
    const repeated = known?.version === version ? known : undefined;
    // Replicas' clocks may differ, and a later rejection must outrank the one that it follows.
    const at = Math.max(this.#inputs.clock.now, (known?.at ?? 0) + 1);
    this.#heard.set(subject, { version, message: repeated?.message ?? message, count: (repeated?.count ?? 0) + 1, at });
    this.#reader.invalidate();
  }

  update(): void {
    if (!this.#reader.stale) return;
    this.#reader.run(() => {
      const all = this.#recorded();
      for (const [subject, heard] of this.#heard) {
        const isRecorded = (all.get(subject)?.at ?? 0) >= heard.at;
        if (isRecorded || this.#inputs.clock.hasPassed(heard.at + MEMORY_MS)) this.#heard.delete(subject);
        else all.set(subject, heard);
      }
      this.#inputs.rejections.replaceAll(all);
    });
  }

  /** Each rejection also raises an Event, once it is recorded. */
  saving(api: Api): JobOptions {
    const { rejections, configMaps, installation } = this.#inputs;
    const plan = () => {
      const newest = new Map([...rejections.all()].sort(([, a], [, b]) => b.at - a.at).slice(0, MAX_ENTRIES));
      if (isDeepStrictEqual(newest, this.#recorded()) || this.#heard.size === 0) return undefined;
      const { resourceVersion } = configMaps.get(REJECTIONS_NAME) ?? {};
      const metadata = { namespace: installation.systemNamespace, name: REJECTIONS_NAME, resourceVersion };
      const data = { [KEY]: JSON.stringify(Object.fromEntries(newest)) };
      const heard = [...this.#heard];
      return async () => {
        await api.save({ apiVersion: 'v1', kind: 'ConfigMap', metadata, data });
        for (const [subject, { message }] of heard) {
          api.event(settingsSubject(installation), 'Warning', 'GatewayRejected', describeRejection(subject, message));
        }
      };
    };
    return { purpose: 'record what a gateway has refused', delayMs: 0, plan };
  }

  #recorded(): Map<string, Rejection> {
    const text = this.#inputs.configMaps.get(REJECTIONS_NAME)?.data[KEY];
    return new Map(Object.entries(recordSchema.safeParse(parseJson(text ?? '')).data ?? {}));
  }
}
