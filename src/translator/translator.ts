import { clusterOptions, ownListener } from '../envoy/cluster.ts';
import {
  defaultSecretOf,
  type GatewayConfig,
  isOpen,
  LISTENER_GROUPS,
  type ListenerGroup,
  servedOn,
} from '../envoy/config.ts';
import { Resources, type TypedResource } from '../envoy/resources.ts';
import { certificateSecret, SECRETS, trustSecret } from '../envoy/tls.ts';
import { MOUNT_LOOKUP } from '../features/mounts/mounts.ts';
import type { Endpoints } from '../inputs/endpoints.ts';
import type { Section } from '../model/rule.ts';
import type { KeyPair } from '../pki/key-pair.ts';
import { DEFAULT_SETTINGS } from '../settings/settings.ts';
import type { HostTls } from '../table/certificates/choice.ts';
import type { Changes } from '../table/table.ts';
import { BackendClusters } from './backend-clusters.ts';
import { groupManagedBy, MOUNT_LOOKUP_MANAGER, tlsManager } from './connection-manager.ts';
import { featureResources, routeOptions } from './features.ts';
import {
  listenerName,
  PROBE_LISTENER,
  plainListener,
  probeListener,
  STARTUP_LISTENER,
  startupListener,
  type TlsListenerParts,
  tlsListener,
} from './listener.ts';
import { RouteTables } from './route-tables.ts';
import { ListenerHistory, ServerNames } from './server-names.ts';
import { layoutOf } from './shards.ts';
import { TRIAL_TABLE, trialTable } from './trial-table.ts';

/** What the translator reads besides the changes that it is given. */
interface TableContents {
  readonly endpoints: Endpoints;
  sections(): Iterable<Section>;
  keyPair(secret: string): KeyPair | undefined;
}

const FIRST_LAYOUT = layoutOf({ settings: DEFAULT_SETTINGS, policiesInUse: false });

/** Keeps Envoy's resources in step with the routing table. */
export class Translator {
  readonly resources = new Resources();
  readonly listenerHistory = new ListenerHistory();
  readonly #contents: TableContents;
  readonly #clusters: BackendClusters;
  readonly #serverNames = { external: new ServerNames(), private: new ServerNames(), local: new ServerNames() };
  /** The certificates that the table has chosen, by host. */
  readonly #chosen = new Map<string, HostTls>();
  #tables = new RouteTables(this.resources, FIRST_LAYOUT, routeOptions(DEFAULT_SETTINGS));
  #config: GatewayConfig | undefined;
  /** What `configuredResources` last gave. */
  #configured: readonly TypedResource[] = [];
  #servedSecrets = new Set<string>();

  constructor(contents: TableContents) {
    this.#contents = contents;
    this.#clusters = new BackendClusters(this.resources, contents.endpoints);
    this.resources.set('routes', TRIAL_TABLE, trialTable([], this.#tables.options).pieces);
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
    // A change of privacy starts afresh, and moves certificates between groups although no host's choice has changed.
    const { privacy } = this.#tables.options;
    const hosts = startsAfresh ? [...tls, ...this.#chosen] : [...tls];
    // All listener groups are updated first, so that a Secret that moves from one to another is never withdrawn.
    const changed = LISTENER_GROUPS.filter((group) => {
      const names = this.#serverNames[group];
      const news = hosts.filter(([host, chosen]) => names.set(host, servedOn(group, host, chosen, privacy)));
      return config !== undefined || news.length > 0;
    });
    if (changed.length === 0 || !this.#config) return;
    this.#publishSecrets(this.#config);
    for (const group of changed) this.#publishTlsListener(group, this.#config);
  }

  refreshEndpoints(service: string): void {
    this.#clusters.refreshEndpoints(service);
  }

  /** A renewal goes out under the same name, and touches no listener. */
  refreshSecret(secret: string): void {
    const pair = this.#servedSecrets.has(secret) && this.#contents.keyPair(secret);
    if (pair) this.resources.set(...certificateSecret(secret, pair));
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
    const layout = layoutOf(config);
    const options = routeOptions(config.settings);
    const startsAfresh = !this.#tables.fit(layout, options);
    if (startsAfresh) {
      this.#tables.withdraw();
      this.#tables = new RouteTables(this.resources, layout, options);
    } else {
      this.#tables.setLayout(layout);
    }

    const wanted = configuredResources(config);
    for (const [type, name] of this.#configured) {
      if (!wanted.some((each) => each[0] === type && each[1] === name)) this.resources.delete(type, name);
    }
    for (const resource of wanted) this.resources.set(...resource);
    this.#configured = wanted;
    this.#config = config;
    return startsAfresh;
  }

  #publishSecrets(config: GatewayConfig): void {
    const before = this.#servedSecrets;
    const defaults = Object.values(config.defaultSecrets).filter((secret) => secret !== undefined);
    this.#servedSecrets = new Set([
      ...LISTENER_GROUPS.flatMap((each) => this.#serverNames[each].secrets()),
      ...defaults,
    ]);
    for (const secret of this.#servedSecrets) if (!before.has(secret)) this.refreshSecret(secret);
    for (const secret of before) if (!this.#servedSecrets.has(secret)) this.resources.delete('secrets', secret);
  }

  #publishTlsListener(group: ListenerGroup, config: GatewayConfig): void {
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
    this.resources.set('listeners', name, () => {
      const parts = this.#partsOf(group, config);
      const listener = tlsListener(parts);
      this.listenerHistory.record(listener, parts.entries);
      return listener;
    });
  }
}

/** The resources that follow from the configuration alone: all but the route tables, backends and TLS listeners. */
function configuredResources(config: GatewayConfig): TypedResource[] {
  const { settings, identity } = config;
  const bundles = Object.entries({ ...config.trust, [SECRETS.controllerTrust]: identity?.trust });
  const groups = LISTENER_GROUPS.filter((group) => isOpen(group, settings));
  const resources: TypedResource[] = [
    ...bundles.flatMap(([name, bundle]) => (bundle ? [trustSecret(name, bundle)] : [])),
    ...groups.map((group): TypedResource => ['listeners', listenerName(group, 'http'), plainListener(group, config)]),
    ...featureResources(config),
    ...ownListener(MOUNT_LOOKUP, MOUNT_LOOKUP_MANAGER, config),
  ];
  if (!identity) return resources;
  return [
    ...resources,
    certificateSecret(SECRETS.probeServer, identity.probe),
    ['listeners', PROBE_LISTENER, probeListener(config)],
    ['listeners', STARTUP_LISTENER, startupListener()],
    certificateSecret(SECRETS.startup, identity.probe),
  ];
}
