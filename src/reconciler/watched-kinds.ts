// Every kind of object that the reconciler takes in. To watch another kind, add it here, and to config/101-rbac.yaml.

import { type Certificate, parseCertificate } from '../api/certificate.ts';
import { configMapData, type Manifest } from '../api/manifest.ts';
import * as resources from '../api/names.ts';
import {
  ENDED_SESSIONS_NAME,
  POLICY_LABEL,
  PROVIDERS_NAME,
  REJECTIONS_NAME,
  SAVED_SETTINGS_NAME,
  SETTINGS_NAME,
} from '../api/names.ts';
import { parseEndpointSlice, parseExposedService, parseService } from '../api/service.ts';
import { parseRoute, parseServingObject, type ServingKind, servingKey } from '../api/serving.ts';
import { readProviderRecords } from '../features/authentication/providers/record.ts';
import type { Inputs } from '../inputs/inputs.ts';
import { readCertificates } from '../pki/key-pair.ts';
import type { Reconciler } from './reconciler.ts';

const TRUST_BUNDLE_LABEL = 'networking.knative.dev/trust-bundle';
const CONFIG_MAPS_READ = [
  SETTINGS_NAME,
  SAVED_SETTINGS_NAME,
  REJECTIONS_NAME,
  PROVIDERS_NAME,
  ENDED_SESSIONS_NAME,
  'config-network',
  'config-domain',
];

type Stores = Pick<Reconciler, 'inputs' | 'kingresses' | 'dispatchers' | 'policies' | 'secrets'>;

/** Puts a parsed object into its store. It runs when the next pass begins, so that no input changes during a pass. */
export type PendingUpdate = () => void;

interface WatchedKind {
  readonly resource: resources.Resource;
  /** The cluster may lack this kind. */
  readonly optional?: true;
  readonly systemNamespaceOnly?: true;
  /** Only the objects that this selects are needed. */
  readonly labelSelector?: string;
  /** Parses an object, which is gone if there is no manifest. It throws on a shape that no API server would accept. */
  take(id: string, manifest: Manifest | undefined, stores: Stores): PendingUpdate | undefined;
}

/** The label does not belong on these kinds, so such a watch is almost always empty. */
const ONLY_LABELLED = { optional: true, labelSelector: POLICY_LABEL } as const;

export const WATCHED_KINDS: readonly WatchedKind[] = [
  {
    resource: resources.KINGRESSES,
    take: (id, manifest, { kingresses }) => kingresses.take(id, manifest),
  },
  {
    resource: resources.DISPATCHERS,
    optional: true,
    take: (id, manifest, { dispatchers }) => dispatchers.take(id, manifest),
  },
  {
    resource: resources.SERVICES,
    take(id, manifest, { inputs }) {
      const service = manifest && parseService(manifest);
      const isOfGateway = id.startsWith(`${inputs.installation.gatewayNamespace}/`);
      const exposed = manifest && isOfGateway ? parseExposedService(manifest) : undefined;
      return () => {
        inputs.services.set(id, service);
        inputs.gatewayServices.set(id, exposed);
      };
    },
  },
  {
    resource: resources.ROUTES,
    optional: true,
    take(id, manifest, stores) {
      const route = manifest && parseRoute(manifest);
      const storeMetadata = takeServingObject('Route')(id, manifest, stores);
      return () => {
        stores.inputs.routes.set(id, route);
        storeMetadata();
      };
    },
  },
  { resource: resources.KNATIVE_SERVICES, optional: true, take: takeServingObject('Service') },
  { resource: resources.CONFIGURATIONS, ...ONLY_LABELLED, take: takeServingObject('Configuration') },
  { resource: resources.REVISIONS, ...ONLY_LABELLED, take: takeServingObject('Revision') },
  { resource: resources.DOMAIN_MAPPINGS, ...ONLY_LABELLED, take: takeServingObject('DomainMapping') },
  {
    resource: resources.ENDPOINT_SLICES,
    take(id, manifest, { inputs }) {
      // Endpoints are stored at once, so that a Service that wakes does not wait for a long pass to end.
      inputs.endpoints.slices.set(id, manifest && parseEndpointSlice(manifest));
      return () => {};
    },
  },
  {
    resource: resources.NAMESPACES,
    take(id, manifest, { inputs }) {
      // An API server gives every Namespace this label, but one that comes from a file lacks it.
      const labels = manifest && { ...manifest.metadata.labels, 'kubernetes.io/metadata.name': manifest.metadata.name };
      return () => inputs.namespaces.set(id, labels);
    },
  },
  {
    resource: resources.CERTIFICATES,
    optional: true,
    take(id, manifest, { inputs }) {
      const certificate = manifest && ifShared(parseCertificate(manifest), inputs);
      return () => inputs.certificates.set(id, certificate);
    },
  },
  {
    resource: resources.SERVICE_POLICIES,
    optional: true,
    take: (id, manifest, { policies }) => policies.take(id, manifest),
  },
  {
    resource: resources.CONFIG_MAPS,
    systemNamespaceOnly: true,
    take(id, manifest, { inputs }) {
      const name = id.slice(id.indexOf('/') + 1);
      const data = manifest ? configMapData(manifest) : {};
      const isBundle = manifest?.metadata.labels?.[TRUST_BUNDLE_LABEL] !== undefined;
      const bundle = isBundle ? Object.values(data).flatMap(readCertificates) : undefined;
      const { annotations, resourceVersion } = manifest?.metadata ?? {};
      const isRead = manifest && CONFIG_MAPS_READ.includes(name);
      const configMap = isRead ? { data, annotations: annotations ?? {}, resourceVersion } : undefined;
      const providerRecords = name === PROVIDERS_NAME ? readProviderRecords(data) : undefined;
      return () => {
        if (providerRecords) inputs.providerRecords.replaceAll(providerRecords);
        inputs.trustBundles.set(name, bundle);
        inputs.configMaps.set(name, configMap);
      };
    },
  },
  {
    resource: resources.SECRETS,
    take: (id, manifest, { secrets }) => secrets.take(id, manifest),
  },
];

export function watchedKind({ apiVersion, kind }: Pick<Manifest, 'apiVersion' | 'kind'>): WatchedKind | undefined {
  const groupOf = (version: string) => version.slice(0, version.indexOf('/') + 1);
  return WATCHED_KINDS.find(
    ({ resource }) => resource.kind === kind && groupOf(resource.apiVersion) === groupOf(apiVersion),
  );
}

function takeServingObject(kind: ServingKind) {
  return (id: string, manifest: Manifest | undefined, { inputs }: Stores): PendingUpdate => {
    const object = manifest && parseServingObject(manifest);
    return () => inputs.servingObjects.set(servingKey(kind, id), object);
  };
}

/** Keeps a Certificate only if it can serve other hosts than one Route's own: a wildcard, or one of the operator's. */
function ifShared(certificate: Certificate, { installation }: Inputs): Certificate | undefined {
  const inSystem = certificate.namespace === installation.systemNamespace;
  const isShared = certificate.external && certificate.dnsNames.some((name) => inSystem || name.startsWith('*.'));
  // A tenant can put our label on its own Certificate, so the label counts only in the controller's namespace.
  return isShared ? { ...certificate, managed: certificate.managed && inSystem } : undefined;
}
