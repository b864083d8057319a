import { DEFAULT_INSTALLATION } from '../api/names.ts';
import { normalizeHost, parseBoolean } from './scalars.ts';

/** What we need of Serving's `config-network` and `config-domain`. */
export interface Network {
  /** Undefined when the ConfigMap names none. */
  readonly ingressClass: string | undefined;
  readonly certificateClass: string;
  readonly domainTemplate: string;
  readonly tagTemplate: string;
  readonly systemInternalTls: boolean;
  readonly externalDomainTls: boolean;
  readonly externalScheme: string;
  /** The external domains, sorted. `svc.<cluster domain>` is not one: Serving makes its Routes cluster-local. */
  readonly domains: readonly string[];
}

/** Reads the two ConfigMaps as Serving does, legacy keys included. Serving's own webhook validates them. */
export function parseNetwork(
  configNetwork: Record<string, string> | undefined,
  configDomain: Record<string, string> | undefined,
  clusterDomain = DEFAULT_INSTALLATION.clusterDomain,
): Network {
  const present = (...keys: string[]) => keys.map((key) => configNetwork?.[key]).find((value) => value !== undefined);
  const text = (...keys: string[]) => present(...keys)?.trim() || undefined;
  const enabled = (...keys: string[]) => text(...keys)?.toLowerCase() === 'enabled';
  const domains = Object.keys(configDomain ?? {})
    .map(normalizeHost)
    .filter((domain) => domain !== '' && !domain.startsWith('_') && domain !== `svc.${clusterDomain}`);
  return {
    ingressClass: text('ingress-class', 'ingress.class'),
    certificateClass:
      text('certificate-class', 'certificate.class') ?? 'cert-manager.certificate.networking.knative.dev',
    domainTemplate: text('domain-template', 'domainTemplate') ?? '{{.Name}}.{{.Namespace}}.{{.Domain}}',
    tagTemplate: text('tag-template', 'tagTemplate') ?? '{{.Tag}}-{{.Name}}',
    // Serving lets the legacy switch win even over an explicit "disabled".
    systemInternalTls: enabled('system-internal-tls') || parseBoolean(text('internal-encryption') ?? '') === true,
    externalDomainTls: enabled('external-domain-tls', 'auto-tls', 'autoTLS'),
    externalScheme: text('default-external-scheme', 'defaultExternalScheme')?.toLowerCase() ?? 'http',
    domains: [...new Set(domains)].sort(),
  };
}
