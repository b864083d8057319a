// What is read of a Kubernetes Service, and of its EndpointSlices.
import { isIP } from 'node:net';
import { z } from 'zod';
import { ROUTE_LABEL, SERVICE_LABEL, VISIBILITY_LABEL } from './kingress.ts';
import { idOf, type Labels, type Manifest } from './manifest.ts';
import { DISPATCHER_LABEL } from './names.ts';
import { type PolicyLabel, policyLabelOf } from './policy-label.ts';

const CONFIGURATION_LABEL = 'serving.knative.dev/configuration';
const REVISION_LABEL = 'serving.knative.dev/revision';

export const portNumber = z.coerce.number().int().min(1).max(65535);

const serviceSpec = z.object({
  type: z.string().nullish(),
  externalName: z.string().nullish(),
  externalIPs: z.array(z.string()).nullish(),
  externalTrafficPolicy: z.string().nullish(),
  ipFamilies: z.array(z.string()).nullish(),
  ports: z
    .array(
      z.object({
        name: z.string().nullish(),
        port: portNumber,
        targetPort: z.union([z.number(), z.string()]).nullish(),
        protocol: z.string().nullish(),
        appProtocol: z.string().nullish(),
      }),
    )
    .nullish(),
});

const service = z.object({ spec: serviceSpec });

export interface ServicePort {
  readonly name: string;
  readonly port: number;
  readonly h2c: boolean;
}

export interface Service {
  /** This is `namespace/name`. */
  readonly id: string;
  /** Only TCP ports are listed. */
  readonly ports: readonly ServicePort[];
  readonly externalName: string | undefined;
  /** The `namespace/name` of the Route that it stands for, if Serving made it as a placeholder. */
  readonly placeholderOf: string | undefined;
  /** On a placeholder, this label keeps that one target of the Route from the public. Serving takes any value. */
  readonly isLabelledLocal: boolean;
  /** The revision that it leads to, if Serving made it for one. */
  readonly revision: string | undefined;
  /** The Knative Service whose revision it leads to, if Serving made it for one. */
  readonly knativeService: string | undefined;
  /** The Configuration whose revision it leads to, if Serving made it for one. */
  readonly configuration: string | undefined;
  /** Serving copies a revision's labels to its Service. On a placeholder, Serving's copy of the label is left out. */
  readonly policy: PolicyLabel | undefined;
  /** The Dispatcher that it was made for, if any. */
  readonly dispatcher: string | undefined;
  readonly ipFamilies: readonly string[];
}

/** Knative writes the first two names. gRPC has no other transport than HTTP/2. */
const H2C_NAMES = ['http2', 'h2c', 'grpc'];
const H2C_PROTOCOLS = ['kubernetes.io/h2c', 'grpc'];

/** Throws on a shape that an API server would not have accepted. */
export function parseService(manifest: Manifest): Service {
  const { spec } = service.parse(manifest);
  const { metadata } = manifest;
  const route = metadata.labels?.[ROUTE_LABEL];
  return {
    id: idOf(metadata),
    ports: (spec.ports ?? [])
      .filter(({ protocol }) => (protocol ?? 'TCP').toUpperCase() === 'TCP')
      .map(({ name, port, appProtocol }) => ({
        name: name ?? '',
        port,
        h2c: H2C_NAMES.includes(name ?? '') || H2C_PROTOCOLS.includes(appProtocol ?? ''),
      })),
    externalName: spec.type?.trim().toLowerCase() === 'externalname' ? (spec.externalName ?? '') : undefined,
    placeholderOf: route && idOf({ namespace: metadata.namespace, name: route }),
    isLabelledLocal: Boolean(metadata.labels?.[VISIBILITY_LABEL]),
    revision: metadata.labels?.[REVISION_LABEL],
    knativeService: metadata.labels?.[SERVICE_LABEL],
    configuration: metadata.labels?.[CONFIGURATION_LABEL],
    policy: route ? addedPolicyLabelOf(metadata) : policyLabelOf(metadata),
    dispatcher: metadata.labels?.[DISPATCHER_LABEL],
    ipFamilies: spec.ipFamilies ?? [],
  };
}

const fieldSet = z.record(z.string(), z.unknown()).optional();
const writtenMetadata = z.object({ 'f:labels': fieldSet, 'f:annotations': fieldSet, 'f:ownerReferences': fieldSet });
const managedFields = z.array(z.object({ fieldsV1: z.object({ 'f:metadata': writtenMetadata.optional() }).nullish() }));

/**
 * Serving copies a Route's labels to its placeholders, and never takes one off. So a label there counts only if the API
 * server has recorded another writer for it than Serving, which is the one that wrote the owner.
 */
function addedPolicyLabelOf(metadata: Manifest['metadata']): PolicyLabel | undefined {
  if (!policyLabelOf(metadata)) return undefined;
  const added = managedFields
    .parse(metadata.managedFields ?? [])
    .flatMap(({ fieldsV1 }) => fieldsV1?.['f:metadata'] ?? [])
    .filter((written) => !written['f:ownerReferences']);
  const addedOf = (field: 'labels' | 'annotations'): Labels =>
    Object.fromEntries(
      Object.entries(metadata[field] ?? {}).filter(([key]) => added.some((each) => each[`f:${field}`]?.[`f:${key}`])),
    );
  return policyLabelOf({ labels: addedOf('labels'), annotations: addedOf('annotations') });
}

/** A Service that can be reached from outside the cluster. */
export interface ExposedService {
  readonly id: string;
  readonly targetPorts: readonly (number | string)[];
  /** Whether kube-proxy replaces a client's address with a node's. */
  readonly hidesClients: boolean;
}

export function parseExposedService(manifest: Manifest): ExposedService | undefined {
  const { type, externalIPs, externalTrafficPolicy, ports } = service.parse(manifest).spec;
  if (type !== 'LoadBalancer' && type !== 'NodePort' && !externalIPs?.length) return undefined;
  return {
    id: idOf(manifest.metadata),
    targetPorts: (ports ?? []).map(({ port, targetPort }) => targetPort ?? port),
    hidesClients: externalTrafficPolicy !== 'Local',
  };
}

const flag = z.union([z.boolean(), z.stringbool()]).nullish();

const slice = z.object({
  ports: z.array(z.object({ name: z.string().nullish(), port: portNumber.nullish() })).nullish(),
  endpoints: z
    .array(
      z.object({
        addresses: z.array(z.string().trim()),
        conditions: z.object({ ready: flag, serving: flag, terminating: flag }).nullish(),
        targetRef: z.object({ name: z.string().optional() }).nullish(),
      }),
    )
    .nullish(),
});

export interface SliceEndpoint {
  readonly address: string;
  /** False for a pod that is terminating and still serves. Other unready endpoints are left out. */
  readonly ready: boolean;
  readonly pod: string | undefined;
}

export interface EndpointSlice {
  /** The `namespace/name` of its Service. */
  readonly service: string;
  readonly ports: readonly { readonly name: string; readonly port: number }[];
  readonly endpoints: readonly SliceEndpoint[];
}

/** Undefined for a slice that belongs to no Service. Throws on a shape that an API server would not have accepted. */
export function parseEndpointSlice(manifest: Manifest): EndpointSlice | undefined {
  const name = manifest.metadata.labels?.['kubernetes.io/service-name'];
  if (!name) return undefined;
  const { ports, endpoints } = slice.parse(manifest);
  return {
    service: idOf({ namespace: manifest.metadata.namespace, name }),
    ports: (ports ?? []).flatMap((each) => (each.port ? [{ name: each.name ?? '', port: each.port }] : [])),
    // Only an endpoint's first address has a meaning, and an absent `ready` or `serving` counts as true.
    endpoints: (endpoints ?? []).flatMap(({ addresses: [address], conditions, targetRef }) => {
      const ready = conditions?.ready ?? true;
      const draining = conditions?.terminating === true && (conditions.serving ?? true);
      return address && isIP(address) && (ready || draining) ? [{ address, ready, pod: targetRef?.name }] : [];
    }),
  };
}
