import { isDeepStrictEqual } from 'node:util';
import { clusterOptions, operatorCluster } from '../envoy/cluster.ts';
import type { GatewayConfig, ListenerGroup } from '../envoy/config.ts';
import { defaultSecretOf, isOpen, LISTENER_GROUPS, servedOn } from '../envoy/listener-groups.ts';
import { encode, Resources } from '../envoy/resources.ts';
import { certificateSecret, genericSecret, SECRETS, trustSecret } from '../envoy/tls.ts';
import { BUDGETS, budgetsCluster, budgetsListener } from '../features/rate-limit/budgets.ts';
import { TypedExtensionConfigSchema } from '../generated/envoy/config/core/v3/extension_pb.js';
import type { Endpoints } from '../inputs/endpoints.ts';
import type { Section } from '../model/rule.ts';
import type { KeyPair } from '../pki/key-pair.ts';
import { DEFAULT_SETTINGS } from '../settings/settings.ts';
import type { HostTls } from '../table/certificates/choice.ts';
import type { Changes } from '../table/table.ts';
import { BackendClusters } from './backend-clusters.ts';
import { groupManagedBy, tlsManager } from './connection-manager.ts';
import {
  discoveredFilters,
  featureSecrets,
  featureServers,
  providerUseOf,
  routeOptions,
  secretUsers,
  tableFilterSettings,
} from './features.ts';
import {
  listenerName,
  PROBE_LISTENER,
  plainListener,
  probeListener,
  SECRETS_LISTENER,
  STARTUP_LISTENER,
  secretsListener,
  startupListener,
  type TlsListenerParts,
  tlsListener,
} from './listener.ts';
import { RouteTables } from './route-tables.ts';
import { ListenerHistory, ServerNames } from './server-names.ts';
import { TRIAL_TABLE, trialTable } from './trial-table.ts';

/** What the translator reads besides the changes that it is given. */
export interface TableContents {
  readonly endpoints: Endpoints;
  sections(): Iterable<Section>;
  keyPair(secret: string): KeyPair | undefined;
}

/** Keeps Envoy's resources in step with the routing table. */
export class Translator {
  readonly resources = new Resources();
  readonly listenerHistory = new ListenerHistory();
  readonly #contents: TableContents;
  readonly #clusters: BackendClusters;
  readonly #serverNames = { external: new ServerNames(), private: new ServerNames(), local: new ServerNames() };
  /** The certificates that the table has chosen, by host. */
  readonly #chosen = new Map<string, HostTls>();
  #tables = new RouteTables(this.resources, 0, routeOptions(DEFAULT_SETTINGS));
  #config: GatewayConfig | undefined;
  #operatorClusters: readonly string[] = [];
  #servedSecrets = new Set<string>();

  constructor(contents: TableContents) {
    this.#contents = contents;
    this.#clusters = new BackendClusters(this.resources, contents.endpoints);
    this.resources.set('routes', TRIAL_TABLE, trialTable([], this.#tables.options).bytes);
  }

  /** `config` is given when it may have changed, and must be given the first time. It yields between steps. */
  *apply({ sections, tls }: Changes, config: GatewayConfig | undefined): Generator<void> {
    const startsAfresh = config !== undefined && this.#configure(config);
    if (config) yield* this.#clusters.configure(clusterOptions(config));
    yield* this.#clusters.apply(sections);
    for (const section of startsAfresh ? this.#contents.sections() : sections) {
      this.#tables.apply(section);
      yield;
    }
    yield* this.#tables.encodeHosts();

    for (const [host, chosen] of tls) {
      if (chosen) this.#chosen.set(host, chosen);
      else this.#chosen.delete(host);
    }
    // A change of privacy starts afresh, and moves certificates between the listener groups although no host's choice has changed.
    const { privacy } = this.#tables.options;
    const hosts = startsAfresh ? [...tls, ...this.#chosen] : [...tls];
    // All listener groups are updated first, so that a Secret that moves from one to another is never withdrawn.
    const changed = LISTENER_GROUPS.filter((group) => {
      const names = this.#serverNames[group];
      const news = hosts.filter(([host, chosen]) => names.set(host, servedOn(group, host, chosen, privacy)));
      return config !== undefined || news.length > 0;
    });
    for (const group of changed) this.#publishTlsListener(group);
  }

  refreshEndpoints(service: string): void {
    this.#clusters.refreshEndpoints(service);
  }

  /** A renewal goes out under the same name, and touches no listener. */
  refreshSecret(secret: string): void {
    const pair = this.#servedSecrets.has(secret) && this.#contents.keyPair(secret);
    if (pair) this.resources.set('secrets', secret, certificateSecret(secret, pair));
  }

  /** What the TLS listener of this name is made from at present. Other listeners have no such parts. */
  tlsListenerParts(name: string): TlsListenerParts | undefined {
    const group = LISTENER_GROUPS.find((each) => listenerName(each, 'https') === name);
    return group && this.#config && this.#partsOf(group, this.#config);
  }

  #partsOf(group: ListenerGroup, config: GatewayConfig): TlsListenerParts {
    return {
      group,
      entries: this.#serverNames[group].entries(),
      defaultSecret: defaultSecretOf(group, config),
      config,
    };
  }

  /** Returns whether the route tables have been replaced by empty ones, which need every section again. */
  #configure(config: GatewayConfig): boolean {
    const { settings } = config;
    const options = routeOptions(settings);
    const startsAfresh =
      settings['route-shards'] !== this.#tables.shards || !isDeepStrictEqual(options, this.#tables.options);
    if (startsAfresh) {
      this.#tables.withdraw();
      this.#tables = new RouteTables(this.resources, settings['route-shards'], options);
    }
    this.#tables.setLayout({
      sharedHosts: settings['shared-hosts'],
      policiesInUse: config.policiesInUse,
      providerUse: providerUseOf(options),
    });
    this.#tables.setFilterSettings(tableFilterSettings(settings, config.providers));
    this.#publishFilters(config);
    this.#publishListeners(config);
    this.#config = config;
    return startsAfresh;
  }

  #publishFilters({ settings, providers }: GatewayConfig): void {
    const { resources } = this;
    const secrets = featureSecrets(providers);
    const earlier = Object.keys(featureSecrets(this.#config?.providers ?? []));
    for (const name of earlier) if (!secrets[name]) resources.delete('secrets', name);
    for (const [name, value] of Object.entries(secrets)) resources.set('secrets', name, genericSecret(name, value));
    const users = secretUsers(providers);
    if (users.length > 0) resources.set('listeners', SECRETS_LISTENER, secretsListener(users));
    else resources.delete('listeners', SECRETS_LISTENER);

    const filters = discoveredFilters(settings, providers);
    const names = filters.map(({ name }) => name);
    const httpFilters = resources.names('filters').filter((name) => !groupManagedBy(name));
    for (const name of httpFilters) if (!names.includes(name)) resources.delete('filters', name);
    for (const filter of filters) resources.set('filters', filter.name, encode(TypedExtensionConfigSchema, filter));
  }

  /** Publishes the listeners without TLS, and the clusters and secrets that every listener may need. */
  #publishListeners(config: GatewayConfig): void {
    const { resources } = this;
    const { settings, identity } = config;
    const servers = featureServers(settings, config.providers);
    const clusters = servers.map(({ cluster }) => cluster);
    for (const name of this.#operatorClusters) if (!clusters.includes(name)) resources.delete('clusters', name);
    for (const server of servers)
      resources.set('clusters', server.cluster, operatorCluster(server, clusterOptions(config)));
    this.#operatorClusters = clusters;

    const bundles = { ...config.trust, [SECRETS.controllerTrust]: identity?.trust };
    for (const name of Object.keys({ ...this.#config?.trust, ...bundles })) {
      const bundle = bundles[name];
      if (bundle) resources.set('secrets', name, trustSecret(name, bundle));
      else resources.delete('secrets', name);
    }

    for (const group of LISTENER_GROUPS) {
      if (isOpen(group, settings))
        resources.set('listeners', listenerName(group, 'http'), plainListener(group, config));
      else resources.delete('listeners', listenerName(group, 'http'));
    }
    // These are there even without a policy, so that the first and the last one change no listener.
    resources.set('clusters', BUDGETS, budgetsCluster(config));
    resources.set('listeners', BUDGETS, budgetsListener(config));
    if (!identity) return;
    resources.set('secrets', SECRETS.probeServer, certificateSecret(SECRETS.probeServer, identity.probe));
    resources.set('listeners', PROBE_LISTENER, probeListener(config));
    resources.set('listeners', STARTUP_LISTENER, startupListener());
    resources.set('secrets', SECRETS.startup, certificateSecret(SECRETS.startup, identity.probe));
  }

  #publishTlsListener(group: ListenerGroup): void {
    const config = this.#config;
    if (!config) return;
    const before = this.#servedSecrets;
    const defaults = Object.values(config.defaultSecrets).filter((secret) => secret !== undefined);
    this.#servedSecrets = new Set([
      ...LISTENER_GROUPS.flatMap((each) => this.#serverNames[each].secrets()),
      ...defaults,
    ]);
    for (const secret of this.#servedSecrets) if (!before.has(secret)) this.refreshSecret(secret);
    for (const secret of before) if (!this.#servedSecrets.has(secret)) this.resources.delete('secrets', secret);

    const name = listenerName(group, 'https');
    const hasNoCertificate = this.#serverNames[group].isEmpty && !defaultSecretOf(group, config);
    const manager =
      hasNoCertificate || !isOpen(group, config.settings) ? undefined : tlsManager(group, config.settings);
    for (const filter of this.resources.names('filters')) {
      if (groupManagedBy(filter) === group && filter !== manager?.name) this.resources.delete('filters', filter);
    }
    if (!manager) {
      this.resources.delete('listeners', name);
      return;
    }
    this.resources.set('filters', manager.name, manager.bytes);
    this.resources.set('listeners', name, () => this.#buildTlsListener(group, config));
  }

  #buildTlsListener(group: ListenerGroup, config: GatewayConfig): Uint8Array {
    const parts = this.#partsOf(group, config);
    const listener = tlsListener(parts);
    this.listenerHistory.record(listener, parts.entries);
    return listener;
  }
}
