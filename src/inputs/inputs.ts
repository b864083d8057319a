import type { Certificate } from '../api/certificate.ts';
import type { Labels } from '../api/manifest.ts';
import type { Installation } from '../api/names.ts';
import type { ExposedService, Service } from '../api/service.ts';
import type { Route, ServingObject } from '../api/serving.ts';
import { type Network, parseNetwork } from '../config/network.ts';
import type { IdentityProvider } from '../features/authentication/identity-providers.ts';
import type { ProviderRecord } from '../features/authentication/providers/record.ts';
import type { SharedHost } from '../features/mounts/shared-hosts.ts';
import { Collection, Fields, Index } from '../model/collection.ts';
import type { KeyPair, PrivateKey } from '../pki/key-pair.ts';
import type { ServicePolicy } from '../settings/policy.ts';
import { DEFAULT_SETTINGS, type Settings } from '../settings/settings.ts';
import { Clock } from './clock.ts';
import { Endpoints } from './endpoints.ts';

/** What a Secret holds for sign-in. */
export interface Credentials {
  readonly clientSecret: PrivateKey | undefined;
  readonly sessionKey: PrivateKey | undefined;
  readonly signInConfig: PrivateKey | undefined;
  /** A comparison cannot see into those values, so this shows that they have changed. */
  readonly version: string;
}

export interface SecretState {
  /** The newest certificate that can be served. It outlives a broken renewal. */
  readonly pair?: KeyPair;
  /** The certificates in `ca.crt`. */
  readonly authorities?: readonly string[];
  readonly credentials?: Credentials;
  /** Why the present content cannot be served. */
  readonly problem?: string;
  /** The content is still being fetched. */
  readonly pending?: true;
}

export interface ConfigMap {
  readonly data: Readonly<Record<string, string>>;
  readonly annotations: Labels;
  readonly resourceVersion: string | undefined;
}

/** A gateway has refused to load one version of something. */
export interface Rejection {
  readonly version: string;
  /** What the gateway said. */
  readonly message: string;
  /** How often that version was refused. A refusal of the fallback that replaced it counts too. */
  readonly count: number;
  /** When it was last refused, as a `Date.now()`. */
  readonly at: number;
}

/** What can be rejected. A subject is one of these words, and then the id or name of the thing. */
export type RejectionSubject = 'settings' | `${'owner' | 'secret' | 'server-name' | 'provider' | 'resource'} ${string}`;

const PENDING: SecretState = { pending: true };

/** All that the table is computed from. Reading does no I/O, and each read records itself. */
export class Inputs {
  readonly installation: Installation;
  /** Only `dev` allows backends on loopback. */
  readonly loopbackBackends: boolean;
  readonly clock = new Clock();

  readonly settingsInForce = new Fields(DEFAULT_SETTINGS);
  readonly settings: Settings = this.settingsInForce.live;
  readonly networkInForce = new Fields(parseNetwork(undefined, undefined));
  readonly network: Network = this.networkInForce.live;
  /**
   * `authorizationUnknown` is set while the settings ask for authorization but are invalid, and there are no good ones
   * to fall back on. Every KIngress then answers 503. `authorizationRefused` is set while a gateway has refused the first
   * settings that name an authorization server.
   */
  readonly settingsHealth = new Fields({ authorizationUnknown: false, authorizationRefused: false });

  readonly services = new Collection<Service>();
  /** The placeholders that somebody has given the policy label, by the id of their Route. */
  readonly labelledPlaceholders = new Index(this.services, ({ placeholderOf, policy }) =>
    placeholderOf && policy ? [placeholderOf] : [],
  );
  /** The Services of the gateways' namespace that can be reached from outside the cluster. */
  readonly gatewayServices = new Collection<ExposedService>();
  /** Every Knative Service and Route, and Serving's other objects that have the policy label, by `servingKey`. */
  readonly servingObjects = new Collection<ServingObject>();
  /** The Routes with their statuses, for publishing URLs. No plan reads these. */
  readonly routes = new Collection<Route>();
  readonly endpoints = new Endpoints();
  /** The labels of each Namespace. */
  readonly namespaces = new Collection<Labels>();
  readonly policies = new Collection<ServicePolicy>();
  readonly policiesByNamespace = new Index(this.policies, ({ namespace }) => [namespace]);
  /** Whoever reads this does not depend on each ServicePolicy. */
  readonly policyCensus = new Fields({ anyExists: false });
  /** The ConfigMaps that we read in the controller's namespace, by name. */
  readonly configMaps = new Collection<ConfigMap>();
  /** The CAs in each of Knative's trust bundles. */
  readonly trustBundles = new Collection<readonly string[]>();
  /**
   * The Secrets that something has read. Read one with `secret`: it is pending at first, and is loaded after the pass.
   */
  readonly secrets = new Collection<SecretState>();
  /** The Certificates that can serve other hosts than one Route's own: wildcards, and the operator's. */
  readonly certificates = new Collection<Certificate>();
  readonly certificatesByName = new Index(this.certificates, ({ namespace, dnsNames }) =>
    dnsNames.filter((name) => namespace === this.installation.systemNamespace || name.startsWith('*.')),
  );

  // The inputs below hold what the controller's replicas have recorded in the cluster.
  /** The digests of the keys that each owner holds, as its status lists them. */
  readonly heldKeys = new Collection<string>();
  /** The Secret that last served each shared host and each default certificate. */
  readonly lastServingSecrets = new Collection<string>();
  readonly rejections = new Collection<Rejection>();
  /** What each identity provider has answered, by its name. Read one with `providerRecord`. */
  readonly providerRecords = new Collection<ProviderRecord>();

  constructor(installation: Installation, loopbackBackends: boolean) {
    this.installation = installation;
    this.loopbackBackends = loopbackBackends;
    this.policies.onChange(() => this.policyCensus.set({ anyExists: this.policies.all().size > 0 }));
  }

  get hasServing(): boolean {
    return this.configMaps.get('config-domain') !== undefined;
  }

  secret(id: string): SecretState {
    return this.secrets.get(id) ?? PENDING;
  }

  rejection(subject: RejectionSubject): Rejection | undefined {
    return this.rejections.get(subject);
  }

  providerRecord({ name, issuer }: IdentityProvider): ProviderRecord | undefined {
    const record = this.providerRecords.get(name);
    return record?.issuer === issuer ? record : undefined;
  }

  sharedHost(host: string): SharedHost | undefined {
    return this.settings['shared-hosts'].find((shared) => shared.host === host);
  }

  /** The CAs with which Knative's own components are checked. */
  knativeAuthorities(): string[] {
    const { authorities = [] } = this.secret(`${this.installation.systemNamespace}/routing-serving-certs`);
    return [...authorities, ...[...this.trustBundles.all().values()].flat()];
  }
}
