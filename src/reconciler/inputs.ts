import { isDeepStrictEqual } from 'node:util';
import objectHash from 'object-hash';
import { parseCertificate } from '../objects/certificate.ts';
import { configMapData } from '../objects/data.ts';
import { parseEndpointSlice } from '../objects/endpoint-slice.ts';
import type { Manifest } from '../objects/manifest.ts';
import { NETWORKING_GROUP, SAVED_SETTINGS_NAME, SETTINGS_NAME } from '../objects/names.ts';
import { parseService } from '../objects/service.ts';
import { readCertificates } from '../pki/key-pair.ts';
import { Endpoints } from '../routing/endpoints.ts';
import { Router } from '../routing/router.ts';
import { parseNetwork } from '../settings/network.ts';
import type { Settings } from '../settings/settings.ts';
import { challengeKIngress, challengeOwner } from './challenges.ts';
import type { FactStore } from './fact-store.ts';
import { KIngressStore } from './kingress-store.ts';
import { SettingsKeeper } from './settings-keeper.ts';

const TRUST_BUNDLE_LABEL = 'networking.knative.dev/trust-bundle';

export interface Kind {
  readonly apiVersion: string;
  readonly kind: string;
}

/** What has changed since it was last taken, beyond what the router tracks itself. */
export interface Pending {
  /** Anything that a gateway's listeners are made from. */
  gateway: boolean;
  certificates: boolean;
  readonly endpoints: Set<string>;
  readonly kingresses: Set<string>;
  readonly namespaces: Set<string>;
  readonly secrets: Set<string>;
}

function nothingPending(): Pending {
  return {
    gateway: false,
    certificates: false,
    endpoints: new Set(),
    kingresses: new Set(),
    namespaces: new Set(),
    secrets: new Set(),
  };
}

/** Parses each object that arrives, files it, and tells the router what that invalidates. */
export class Inputs {
  readonly facts: FactStore;
  readonly router: Router;
  readonly kingresses: KIngressStore;
  readonly endpoints = new Endpoints();
  readonly keeper = new SettingsKeeper();
  pending = nothingPending();
  readonly #adjust: (settings: Settings) => Settings;
  readonly #servingConfig = new Map<string, Record<string, string> | undefined>();
  readonly #trustBundles = new Map<string, readonly string[]>();

  constructor(facts: FactStore, adjust: (settings: Settings) => Settings) {
    this.facts = facts;
    this.router = new Router(facts, this.endpoints);
    this.kingresses = new KIngressStore(this.router, facts);
    this.#adjust = adjust;
  }

  get hasServing(): boolean {
    return this.#servingConfig.get('config-domain') !== undefined;
  }

  get bundledAuthorities(): string[] {
    return [...this.#trustBundles.values()].flat();
  }

  takePending(): Pending {
    const { pending } = this;
    this.pending = nothingPending();
    return pending;
  }

  /** Without a manifest, the object is gone. Throws on a shape that no API server would have accepted. */
  set({ apiVersion, kind }: Kind, id: string, manifest: Manifest | undefined): void {
    const { facts, router, pending } = this;
    if (apiVersion.startsWith(`${NETWORKING_GROUP}/`)) {
      if (kind === 'Certificate') this.#setCertificate(id, manifest);
      if (kind !== 'Ingress') return;
      if (manifest) this.kingresses.put(manifest);
      else this.kingresses.delete(id);
      pending.kingresses.add(id);
    } else if (kind === 'EndpointSlice') {
      for (const service of this.endpoints.set(id, manifest && parseEndpointSlice(manifest))) {
        pending.endpoints.add(service);
        router.invalidate('Endpoints', service);
      }
    } else if (apiVersion !== 'v1') {
      return;
    } else if (kind === 'Service' && store(facts.services, id, manifest && parseService(manifest))) {
      router.invalidate('Service', id);
      pending.gateway ||= id.startsWith(`${facts.installation.gatewayNamespace}/`);
    } else if (kind === 'Namespace' && store(facts.namespaces, id, manifest && (manifest.metadata.labels ?? {}))) {
      router.invalidate('Namespace', id);
      pending.namespaces.add(id);
    } else if (kind === 'Secret') {
      if (manifest) facts.secrets.put(manifest);
      else facts.secrets.delete(id);
    } else if (kind === 'ConfigMap' && id.startsWith(`${facts.installation.systemNamespace}/`)) {
      this.#setConfigMap(id.slice(id.indexOf('/') + 1), manifest);
    }
  }

  /** Puts the keeper's settings, and Serving's, in force. */
  applyConfiguration(): void {
    const { facts } = this;
    const settings = this.#adjust(this.keeper.settings);
    const network = parseNetwork(
      this.#servingConfig.get('config-network'),
      this.#servingConfig.get('config-domain'),
      facts.installation.clusterDomain,
    );
    this.pending.gateway = true;
    if (objectHash([settings, network]) === objectHash([facts.settings, facts.network])) return;
    facts.settings = settings;
    facts.network = network;
    this.kingresses.reclassify();
    this.router.invalidateAll();
  }

  #setConfigMap(name: string, manifest: Manifest | undefined): void {
    const data = manifest && configMapData(manifest);
    const isBundle = manifest?.metadata.labels?.[TRUST_BUNDLE_LABEL] !== undefined;
    const bundle = isBundle ? Object.values(data ?? {}).flatMap(readCertificates) : undefined;
    if (store(this.#trustBundles, name, bundle)) this.pending.gateway = true;

    if (name === SETTINGS_NAME) this.keeper.put(data ?? {});
    else if (name === SAVED_SETTINGS_NAME) this.keeper.saved = data;
    else if (name === 'config-network' || name === 'config-domain') this.#servingConfig.set(name, data);
    else return;
    this.applyConfiguration();
  }

  #setCertificate(id: string, manifest: Manifest | undefined): void {
    const certificate = manifest && parseCertificate(manifest);
    this.pending.certificates = true;
    for (const dnsName of this.facts.setCertificate(id, certificate)) this.router.invalidate('Certificate', dnsName);
    const ours = certificate?.managed && certificate.namespace === this.facts.installation.systemNamespace;
    const challenges = ours && certificate && challengeKIngress(certificate);
    if (challenges) this.router.put(challenges);
    else this.router.delete(challengeOwner(id));
  }
}

/** Returns whether the value differs from the one that was there. */
function store<T>(map: Map<string, T>, key: string, value: T | undefined): boolean {
  if (isDeepStrictEqual(map.get(key), value)) return false;
  if (value === undefined) map.delete(key);
  else map.set(key, value);
  return true;
}
