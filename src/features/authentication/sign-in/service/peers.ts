// Each pod follows the renewals of every pod in the service's EndpointSlices, by one request whose answer never ends.
// A line of that answer is one sealed renewal.
import { once } from 'node:events';
import { get, type IncomingMessage, type ServerResponse } from 'node:http';
import { createInterface } from 'node:readline';
import { pipeline } from 'node:stream/promises';
import type { Logger } from 'pino';
import type { Manifest } from '../../../../api/manifest.ts';
import { parseEndpointSlice } from '../../../../api/service.ts';
import { writeHostPort } from '../../../../config/scalars.ts';
import { WorkQueue } from '../../../../kube/work-queue.ts';
import { RENEWALS_CALL } from '../protocol.ts';
import type { Keys } from './cookies.ts';
import { REMEMBERED_MS, type Renewals, renewalSchema } from './renewals.ts';

export class Peers {
  readonly #renewals: Renewals;
  readonly #keys: () => Keys | undefined;
  readonly #queue: WorkQueue;
  readonly #originsBySlice = new Map<string, string[]>();
  readonly #followed = new Map<string, AbortController>();

  constructor(renewals: Renewals, keys: () => Keys | undefined, log: Logger) {
    this.#renewals = renewals;
    this.#keys = keys;
    this.#queue = new WorkQueue({
      purpose: "follow a pod's renewals",
      concurrency: 100,
      minIntervalMs: 200,
      log,
      work: (origin) => this.#follow(origin),
    });
  }

  setSlice(id: string, manifest: Manifest | undefined): void {
    const { endpoints = [], ports = [] } = (manifest && parseEndpointSlice(manifest)) ?? {};
    this.#originsBySlice.set(
      id,
      ports.flatMap(({ port }) => endpoints.map(({ address }) => `http://${writeHostPort(address, port)}`)),
    );
    const origins = [...this.#originsBySlice.values()].flat();
    for (const [origin, following] of this.#followed) {
      if (!origins.includes(origin) && this.#followed.delete(origin)) following.abort();
    }
    for (const origin of origins) {
      if (!this.#followed.has(origin)) this.#followed.set(origin, new AbortController());
    }
    this.followAll();
  }

  followAll(): void {
    for (const origin of this.#followed.keys()) this.#queue.add(origin);
  }

  /** Answers a peer's request. */
  async tell(response: ServerResponse): Promise<void> {
    const gone = new AbortController();
    response.setHeader('connection', 'close').flushHeaders();
    response.on('close', () => gone.abort());
    const keys = this.#keys;
    const changes = this.#renewals.changes(gone.signal);
    async function* lines() {
      for await (const each of changes) yield `${await keys()?.seal('renewal', each, each.at + REMEMBERED_MS)}\n`;
    }
    await pipeline(lines, response).catch(() => {});
  }

  stop(): void {
    this.#queue.stop();
    for (const following of this.#followed.values()) following.abort();
  }

  async #follow(origin: string): Promise<void> {
    const [keys, signal] = [this.#keys(), this.#followed.get(origin)?.signal];
    if (!keys || !signal) return;
    const request = get(origin + RENEWALS_CALL, { headers: { authorization: keys.gatewayPassword }, signal });
    const [response]: IncomingMessage[] = await once(
      request.on('error', () => {}),
      'response',
    );
    if (response?.statusCode !== 200) throw new Error(`it answers ${response?.resume().statusCode}`);

    let busyPod = '';
    try {
      for await (const line of createInterface(response)) {
        const renewal = await this.#keys()?.open('renewal', line, renewalSchema);
        if (!renewal || renewal.pod === this.#renewals.pod) continue;
        if (!renewal.outcome) busyPod = renewal.pod;
        this.#renewals.take(renewal);
      }
    } catch {
      // The connection has broken, which is how a pod ends.
    }
    this.#renewals.abandon(busyPod);
    this.#queue.add(origin);
  }
}
