import { EventEmitter } from 'node:events';
import PQueue from 'p-queue';
import { pino } from 'pino';
import { idOf } from '../../src/api/manifest.ts';
import {
  ENDPOINT_SLICES,
  KINGRESSES,
  NAMESPACES,
  pathOf,
  SECRETS,
  SERVICE_POLICIES,
  SERVICES,
} from '../../src/api/names.ts';
import type { KubeClient } from '../../src/kube/client.ts';
import { type Issued, issueCertificate } from '../../src/pki/issue.ts';
import { Mirror } from '../../test/harness/cluster/mirror.ts';
import { waitFor } from '../../test/harness/wait.ts';
import {
  type App,
  backendAddress,
  endpointSlice,
  endpoints,
  kingress,
  ownHost,
  policy,
  revisionOf,
  type Shape,
  secret,
  service,
} from './workload.ts';

const WRITERS = 16;
const PATIENT = { timeoutMs: 120_000 };

interface KIngress {
  readonly status?: { readonly conditions?: readonly { readonly type: string; readonly status: string }[] };
}

/** The benchmark's objects in one cluster, and what the API server says of them. */
export class Population {
  readonly #client: KubeClient;
  readonly #shape: Shape;
  readonly #authority: Issued;
  readonly #kingresses: Mirror<KIngress>;
  readonly #readyEvents = new EventEmitter();
  readonly #namespaces = new Map<string, Promise<unknown>>();
  #addressCount = 0;

  constructor(client: KubeClient, shape: Shape, authority: Issued) {
    this.#client = client;
    this.#shape = shape;
    this.#authority = authority;
    this.#kingresses = new Mirror({ client, log: pino({ level: 'error' }) }, KINGRESSES);
    this.#kingresses.onChange((id, object) => isReady(object) && this.#readyEvents.emit(id));
  }

  start(): Promise<void> {
    return this.#kingresses.start();
  }

  /** Writes all that the KIngresses will name, as Serving does with a revision's Service and endpoints. */
  async addBackends(apps: readonly App[]): Promise<void> {
    await inParallel(apps, async (app) => {
      const { namespace } = app;
      if (!this.#namespaces.has(namespace)) {
        this.#namespaces.set(namespace, this.#client.create(pathOf(NAMESPACES), { metadata: { name: namespace } }));
      }
      await this.#namespaces.get(namespace);
      await this.#client.create(pathOf(SERVICES, { namespace }), service(app), PATIENT);
      await this.#client.create(pathOf(ENDPOINT_SLICES, { namespace }), endpointSlice(app, this.newAddress()), PATIENT);
      if (this.#shape.hasPolicy)
        await this.#client.create(pathOf(SERVICE_POLICIES, { namespace }), policy(app), PATIENT);
      if (!this.#shape.hasCertificate) return;
      const issued = await issueCertificate(this.#authority, { dnsNames: [ownHost(app).host] });
      await this.#client.create(pathOf(SECRETS, { namespace }), secret(app, issued), PATIENT);
    });
  }

  /** Creates the KIngresses, and returns the milliseconds until the last of them has become Ready. */
  async publish(apps: readonly App[], timeoutMs: number, onProgress?: (ready: number) => void): Promise<number> {
    let ready = 0;
    const allReady = Promise.all(
      apps.map(async (app) => {
        await new Promise((resolve) => this.#readyEvents.once(idOf(app), resolve));
        onProgress?.(++ready);
      }),
    );
    const create = (app: App) =>
      this.#client.create(pathOf(KINGRESSES, { namespace: app.namespace }), kingress(app, this.#shape), PATIENT);
    const { promise: expiry, cancel } = expireAfter(timeoutMs, () => this.#describeLateness(apps, timeoutMs));
    const began = performance.now();
    await Promise.race([Promise.all([allReady, inParallel(apps, create)]), expiry]).finally(cancel);
    return performance.now() - began;
  }

  newAddress(): string {
    return backendAddress(this.#addressCount++);
  }

  async moveBackend(app: App, address: string): Promise<void> {
    await this.#client.patch(pathOf(ENDPOINT_SLICES, { ...app, name: revisionOf(app) }), {
      endpoints: endpoints(address),
    });
  }

  withdraw(app: App): Promise<void> {
    return this.#client.delete(pathOf(KINGRESSES, app));
  }

  async remove(apps: readonly App[]): Promise<void> {
    await inParallel(apps, (app) => this.withdraw(app));
    const gone = () => apps.every((app) => !this.#kingresses.has(idOf(app)));
    await waitFor('deleted KIngresses to go', gone, { timeoutMs: 600_000 });
    await inParallel(apps, async (app) => {
      for (const kind of [SERVICES, ENDPOINT_SLICES])
        await this.#client.delete(pathOf(kind, { ...app, name: revisionOf(app) }));
      if (this.#shape.hasPolicy) await this.#client.delete(pathOf(SERVICE_POLICIES, app));
      if (this.#shape.hasCertificate) await this.#client.delete(pathOf(SECRETS, app));
    });
  }

  #describeLateness(apps: readonly App[], timeoutMs: number): string {
    const late = apps.map(idOf).filter((id) => !isReady(this.#kingresses.get(id)));
    const status = JSON.stringify(this.#kingresses.get(late[0] ?? '')?.status?.conditions ?? 'no status');
    return `${late.length} of ${apps.length} KIngresses are not Ready after ${timeoutMs / 1000} s. ${late[0]}: ${status}`;
  }
}

function isReady(object: KIngress | undefined): boolean {
  return object?.status?.conditions?.some(({ type, status }) => type === 'Ready' && status === 'True') ?? false;
}

export async function inParallel(apps: readonly App[], write: (app: App) => Promise<unknown>): Promise<void> {
  await new PQueue({ concurrency: WRITERS }).addAll(apps.map((app) => () => write(app)));
}

function expireAfter(timeoutMs: number, message: () => string) {
  let timer: NodeJS.Timeout;
  const promise = new Promise<never>((_, reject) => {
    timer = setTimeout(() => reject(new Error(message())), timeoutMs);
  });
  return { promise, cancel: () => clearTimeout(timer) };
}
