// Validation should leave nothing for a gateway to reject. If one does, it keeps what it had, and this finds the cause.
import type { Logger } from 'pino';
import type { Resource, ResourceType } from '../envoy/resources.ts';
import type { RejectionSubject } from '../inputs/inputs.ts';
import { WorkQueue } from '../kube/work-queue.ts';
import { backendsOf } from '../model/rules.ts';
import type { View } from '../reconciler/view.ts';
import { serverNameVersion } from '../table/certificates/choice.ts';
import { routeOptions } from '../translator/features.ts';
import { isBackendCluster } from '../xds/delayed-removal.ts';
import type { GatewayStream } from '../xds/gateway-stream.ts';
import { findRefusedServerNames, findRejectedOwners } from './bisection.ts';

export interface NackHandlerOptions {
  readonly log: Logger;
  view(): Promise<View>;
  /** Has the next pass take a rejection into account. */
  record(subject: RejectionSubject, version: string, message: string): void;
  /** Keeps routes and listeners from being sent, until the function that it returns is called. */
  holdBack(): () => void;
}

export class NackHandler {
  readonly #options: NackHandlerOptions;
  /** Searches run one at a time, so that each begins from the remedy for the one before. */
  readonly #queue: WorkQueue;
  readonly #searches = new Map<string, () => Promise<void>>();

  constructor(options: NackHandlerOptions) {
    this.#options = options;
    const work = async (key: string) => {
      const search = this.#searches.get(key);
      this.#searches.delete(key);
      await search?.();
    };
    this.#queue = new WorkQueue({ purpose: 'trace what a gateway refused', concurrency: 1, log: options.log, work });
  }

  handle(gateway: GatewayStream, type: ResourceType, resource: Resource, message: string): void {
    const { name } = resource;
    this.#options.log.warn({ pod: gateway.pod, type, name }, `a gateway refused a resource: ${message}`);
    if (type === 'routes') this.#search(`${gateway.pod} routes`, () => this.#traceRoutes(gateway));
    else if (type !== 'listeners') void this.#blame(type, resource, message);
    else this.#search(`${gateway.pod} ${name}`, () => this.#traceListener(gateway, resource, message));
  }

  stop(): void {
    this.#queue.stop();
  }

  #search(key: string, search: () => Promise<void>): void {
    this.#searches.set(key, search);
    this.#queue.add(key);
  }

  async #traceRoutes(gateway: GatewayStream): Promise<void> {
    const before = await this.#options.view();
    const rejected = await findRejectedOwners(gateway, before.table.entries(), routeOptions(before.config.settings));
    const view = await this.#options.view();
    for (const { id, message, isUnchanged } of rejected) if (isUnchanged()) this.#blameOwner(view, id, message);
  }

  async #traceListener(gateway: GatewayStream, listener: Resource, message: string): Promise<void> {
    const before = await this.#options.view();
    if (!isPresent(before, 'listeners', listener)) return;
    const rejected = await findRefusedServerNames(gateway, before.translator, listener.name);
    const view = await this.#options.view();
    for (const each of rejected) {
      this.#options.record(`server-name ${each.name}`, serverNameVersion(each.secret, view.inputs), each.message);
    }
    if (rejected.length === 0 && isPresent(view, 'listeners', listener)) this.#blameSettings(view, message);
  }

  /** These resources name their cause. No route goes out before the remedy, because it might rely on what was refused. */
  async #blame(type: ResourceType, resource: Resource, message: string): Promise<void> {
    const release = this.#options.holdBack();
    try {
      const view = await this.#options.view();
      if (!isPresent(view, type, resource)) return;
      const { name } = resource;
      if (type === 'secrets') {
        const version = view.secrets.versionOf(name);
        if (version) this.#options.record(`secret ${name}`, version, message);
      } else if (type !== 'filters' && isBackendCluster(name)) {
        for (const [id, { plan }] of view.table.entries()) {
          const usesIt = plan.claims.some(({ rules }) => backendsOf(rules).some((backend) => backend.name === name));
          if (usesIt) this.#blameOwner(view, id, message);
        }
      } else {
        this.#blameSettings(view, message);
      }
      await this.#options.view();
    } finally {
      release();
    }
  }

  #blameOwner({ table }: View, id: string, message: string): void {
    const entry = table.entry(id);
    if (entry) this.#options.record(`owner ${id}`, entry.source.versionOf(entry.owner, table.rulesOf), message);
  }

  #blameSettings({ settings }: View, message: string): void {
    const version = settings.suspectVersion;
    if (version !== undefined) this.#options.record('settings', version, message);
  }
}

/** Each gateway reports the same rejection, and a report about a version that has been replaced is no news. */
function isPresent({ translator }: View, type: ResourceType, { name, version }: Resource): boolean {
  return translator.resources.get(type, name)?.version === version;
}
