import type { Certificate } from '../objects/certificate.ts';
import type { Labels } from '../objects/kingress.ts';
import type { Installation } from '../objects/names.ts';
import { byText } from '../objects/order.ts';
import type { Service } from '../objects/service.ts';
import type { Facts } from '../routing/router.ts';
import type { SecretState } from '../routing/world.ts';
import { type Network, parseNetwork } from '../settings/network.ts';
import { DEFAULT_SETTINGS, type Settings } from '../settings/settings.ts';
import type { SecretStore } from './secret-store.ts';

const NO_LABELS: Labels = {};

/** The cluster's objects, parsed, as routing reads them. */
export class FactStore implements Facts {
  readonly installation: Installation;
  readonly loopbackBackends: boolean;
  readonly secrets: SecretStore;
  readonly services = new Map<string, Service>();
  readonly namespaces = new Map<string, Labels>();
  /** Those that can serve other hosts than one Route's own: wildcards, and the operator's. */
  readonly sharedCertificates = new Map<string, Certificate>();
  settings: Settings = DEFAULT_SETTINGS;
  network: Network = parseNetwork(undefined, undefined);
  /** The CAs of Knative's own components, as PEM. */
  upstreamTrust = '';
  readonly #certificatesByName = new Map<string, readonly Certificate[]>();

  constructor(installation: Installation, loopbackBackends: boolean, secrets: SecretStore) {
    this.installation = installation;
    this.loopbackBackends = loopbackBackends;
    this.secrets = secrets;
  }

  service(id: string): Service | undefined {
    return this.services.get(id);
  }

  namespaceLabels(name: string): Labels {
    return this.namespaces.get(name) ?? NO_LABELS;
  }

  secret(id: string): SecretState {
    return this.secrets.get(id);
  }

  certificates(dnsName: string): readonly Certificate[] {
    return this.#certificatesByName.get(dnsName) ?? [];
  }

  hasUpstreamTrust(): boolean {
    return this.upstreamTrust !== '';
  }

  /** Returns the DNS names whose Certificates have changed. */
  setCertificate(id: string, parsed: Certificate | undefined): Set<string> {
    const inSystem = parsed?.namespace === this.installation.systemNamespace;
    // A tenant can copy our label, but not into our namespace.
    const certificate = parsed?.external ? { ...parsed, managed: parsed.managed && inSystem } : undefined;
    const names = certificate?.dnsNames.filter((name) => inSystem || name.startsWith('*.')) ?? [];
    const affected = new Set([...(this.sharedCertificates.get(id)?.dnsNames ?? []), ...names]);
    if (certificate && names.length > 0) this.sharedCertificates.set(id, certificate);
    else this.sharedCertificates.delete(id);
    for (const name of affected) {
      const others = this.certificates(name).filter((other) => other.id !== id);
      const all = certificate && names.includes(name) ? [...others, certificate] : others;
      if (all.length > 0) this.#certificatesByName.set(name, all.sort(byText(({ id }) => id)));
      else this.#certificatesByName.delete(name);
    }
    return affected;
  }
}
