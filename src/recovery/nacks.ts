// Validation should leave nothing for a gateway to reject. If one does, it keeps what it had, and this finds the cause:
// an owner, a Secret, a server name, an identity provider or the settings. That one falls back, and the rest flows on.
import type { Logger } from 'pino';
import type { Resource, ResourceType } from '../envoy/resources.ts';
import { AUTHORIZATION } from '../features/ext-authz/ext-authz.ts';
import type { RejectionSubject } from '../inputs/inputs.ts';
import { WorkQueue } from '../kube/work-queue.ts';
import { backendsOf, type Rule } from '../model/rule.ts';
import type { View } from '../reconciler/view.ts';
import { serverNameVersion } from '../table/certificates/choice.ts';
import { isBackendCluster } from '../xds/cluster-removal.ts';
import type { GatewayStream } from '../xds/gateway-stream.ts';
import {
  differsUnder,
  findRefusedServerNames,
  findRejectedOwners,
  findRejectedProviders,
  namesProviders,
  providerVersion,
} from './blame.ts';

interface NackHandlerOptions {
  readonly log: Logger;
  view(): Promise<View>;
  /** Has the next pass take a rejection into account. */
  record(subject: RejectionSubject, version: string, message: string): void;
  /** Keeps routes and listeners from being sent, until the function that it returns is called. */
  holdBack(): () => void;
}

interface Nack {
  readonly gateway: GatewayStream;
  readonly type: ResourceType;
  readonly resource: Resource;
  readonly message: string;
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

  handle(nack: Nack): void {
    const { gateway, type, resource, message } = nack;
    const { name } = resource;
    this.#options.log.warn({ pod: gateway.pod, type, name }, `a gateway refused a resource: ${message}`);
    if (type === 'routes') this.#search(`${gateway.pod} routes`, () => this.#traceRoutes(nack));
    else if (type !== 'listeners') void this.#blame(nack);
    // A refused filter takes the listeners that name it along, so those say nothing about their own contents.
    else if (refuses(gateway, 'filters')) void this.#options.view().then((view) => this.#giveUp(view, nack));
    else this.#search(`${gateway.pod} ${name}`, () => this.#traceListener(nack));
  }

  stop(): void {
    this.#queue.stop();
  }

  #search(key: string, search: () => Promise<void>): void {
    this.#searches.set(key, search);
    this.#queue.add(key);
  }

  async #traceRoutes(nack: Nack): Promise<void> {
    const before = await this.#options.view();
    // Tables change all the time, so it is enough that the search begins with the one that was refused.
    const searchesRefused = isPresent(before, nack);
    const rejected = await findRejectedOwners(nack.gateway, before.table.entries(), before.config.settings);
    const view = await this.#options.view();
    for (const { id, message, isUnchanged } of rejected) if (isUnchanged()) this.#blameOwner(view, id, message);
    if (rejected.length === 0 && searchesRefused) this.#afterVainSearch(view, nack);
  }

  async #traceListener(nack: Nack): Promise<void> {
    const before = await this.#options.view();
    if (!isPresent(before, nack)) return;
    const rejected = await findRefusedServerNames(nack.gateway, before.translator, nack.resource.name);
    const view = await this.#options.view();
    for (const each of rejected) {
      this.#options.record(`server-name ${each.name}`, serverNameVersion(each.secret, view.inputs), each.message);
    }
    if (rejected.length === 0 && isPresent(view, nack)) this.#afterVainSearch(view, nack);
  }

  async #traceFilter(nack: Nack): Promise<void> {
    const before = await this.#options.view();
    if (!isPresent(before, nack)) return;
    const rejected = await findRejectedProviders(nack.gateway, before.config, nack.resource.name);
    const view = await this.#options.view();
    for (const { suspect, message } of rejected) {
      this.#options.record(`provider ${suspect.name}`, providerVersion(suspect), message);
    }
    if (rejected.length === 0 && isPresent(view, nack)) this.#afterVainSearch(view, nack);
  }

  /** A search also finds nothing if the gateway disconnects. */
  #afterVainSearch(view: View, nack: Nack): void {
    if (refuses(nack.gateway, nack.type) && !this.#blameSettings(view, nack)) this.#giveUp(view, nack);
  }

  /** These resources name their cause. No route goes out before the remedy, because it might rely on what was refused. */
  async #blame(nack: Nack): Promise<void> {
    const release = this.#options.holdBack();
    try {
      const view = await this.#options.view();
      if (!isPresent(view, nack)) return;
      const { gateway, type, resource } = nack;
      if (type === 'filters' && namesProviders(view.config, resource)) {
        // A search waits for one gateway, so it must not hold back the routes of all.
        this.#search(`${gateway.pod} ${resource.name}`, () => this.#traceFilter(nack));
      } else if (!this.#blameSecret(view, nack) && !this.#blameSettings(view, nack) && !this.#blameUsers(view, nack)) {
        this.#giveUp(view, nack);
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

  // Each of the next three returns whether it has found a cause.

  #blameSecret({ secrets }: View, { type, resource, message }: Nack): boolean {
    const version = type === 'secrets' && secrets.versionOf(resource.name);
    if (version) this.#options.record(`secret ${resource.name}`, version, message);
    return Boolean(version);
  }

  #blameSettings({ settings: { suspect }, config }: View, { type, resource, message }: Nack): boolean {
    if (!suspect || !differsUnder(suspect.earlier, config, type, resource.name)) return false;
    this.#options.record('settings', suspect.version, message);
    return true;
  }

  /** Blames the owners whose rules lead to a refused cluster. */
  #blameUsers(view: View, { type, resource, message }: Nack): boolean {
    if (type !== 'clusters' && type !== 'endpoints') return false;
    const users = [...view.table.entries()].filter(([, { plan }]) =>
      plan.claims.some(({ rules }) => backendsOf(rules).some(({ name }) => name === resource.name)),
    );
    for (const [id] of users) this.#blameOwner(view, id, message);
    return users.length > 0;
  }

  /** Nothing can fall back, so the gateway keeps what it had. That must not serve a Service which is to be closed. */
  #giveUp(view: View, { gateway, type, resource, message }: Nack): void {
    this.#options.record(`resource ${type}/${resource.name}`, resource.version, message);
    if (type === 'routes' || type === 'scopes') {
      gateway.withhold(gateway.outdatedClusters ?? possiblyOutdated(view, gateway), 'routes');
    } else if (type === 'listeners' && mayLackAuthorization(view, gateway, resource.name)) {
      const toBeAuthorized = clustersOf(view, ({ service }) => !service.skipAuthorization);
      gateway.withhold(toBeAuthorized, 'listeners');
    }
  }
}

/** Each gateway reports the same rejection, and a report about a version that has been replaced is no news. */
function isPresent({ translator }: View, { type, resource }: Nack): boolean {
  return translator.resources.get(type, resource.name)?.version === resource.version;
}

function refuses(gateway: GatewayStream, type: ResourceType): boolean {
  return gateway.syncStates()[type]?.state === 'rejected';
}

/** Whether a gateway may serve with a version of this listener from before there was an authorization server. */
function mayLackAuthorization({ settings }: View, gateway: GatewayStream, listener: string): boolean {
  if (!gateway.held('listeners').has(listener) || gateway.acceptedUpTo >= settings.authorizingSince) return false;
  return gateway.acceptedUpTo > 0 || !AUTHORIZATION.filters.some(({ name }) => gateway.initialFilters.includes(name));
}

function clustersOf({ table }: View, isWanted: (rule: Rule) => boolean): string[] {
  const rules = [...table.entries().values()].flatMap(({ plan }) => plan.claims.flatMap((claim) => claim.rules));
  return backendsOf(rules.filter(isWanted)).map(({ name }) => name);
}

/** The clusters of every Service that is protected, and those that no route names any more, as when it is closed. */
function possiblyOutdated(view: View, gateway: GatewayStream): string[] {
  const held = [...gateway.held('clusters').keys()].filter(isBackendCluster);
  return [
    ...clustersOf(view, ({ service }) => service.policies !== undefined || service.closed !== undefined),
    ...held.filter((name) => !view.translator.resources.get('clusters', name)),
  ];
}
