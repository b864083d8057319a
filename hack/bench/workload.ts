// Objects in the shape that Serving writes for a Knative Service with one revision.
import { POLICY_LABEL, PORTICO_API } from '../../src/api/names.ts';
import type { Issued } from '../../src/pki/issue.ts';

export const SHARED_HOST = 'apps.example.com';
export const BACKEND_PORT = 8012;
/** The node answers on all of these addresses, so one process can be every Service's own endpoint. */
export const BACKEND_RANGE = '10.245.0.0/16';

/** Policies name this identity provider, and admit its tokens for this audience. */
export const PROVIDER = 'cluster';
export const AUDIENCE = 'bench';
/** The backend closes its connection after a request with this header. */
export const HANG_UP_HEADER = 'hang-up';

const SERVICES_PER_NAMESPACE = 50;

export interface App {
  readonly namespace: string;
  readonly name: string;
}

/** What all KIngresses of one cluster have in common. A Service's Secret and its policy have the Service's name. */
export interface Shape {
  readonly ingressClass: string;
  readonly hasCertificate: boolean;
  readonly hasPolicy: boolean;
}

export interface RequestTarget {
  readonly host: string;
  readonly path: string;
}

/** Names have one length and sort in the order of creation, so "first" and "last" differ in nothing else. */
export function residentApp(index: number): App {
  const padded = (number: number) => String(number).padStart(5, '0');
  return { namespace: `team-${padded(Math.floor(index / SERVICES_PER_NAMESPACE))}`, name: `app-${padded(index)}` };
}

export function backendAddress(index: number): string {
  return `10.245.${Math.floor(index / 250) % 256}.${(index % 250) + 1}`;
}

export function ownHost({ namespace, name }: App): RequestTarget {
  return { host: `${name}.${namespace}.example.com`, path: '/' };
}

export function mount({ namespace, name }: App): RequestTarget {
  return { host: SHARED_HOST, path: `/${namespace}/${name}/` };
}

export function revisionOf({ name }: App): string {
  return `${name}-00001`;
}

export function kingress(app: App, { ingressClass, hasCertificate, hasPolicy }: Shape): object {
  const { namespace, name } = app;
  const revision = revisionOf(app);
  const split = {
    serviceNamespace: namespace,
    serviceName: revision,
    servicePort: 80,
    percent: 100,
    appendHeaders: { 'Knative-Serving-Namespace': namespace, 'Knative-Serving-Revision': revision },
  };
  const http = { paths: [{ appendHeaders: { 'Knative-Serving-Default-Route': 'true' }, splits: [split] }] };
  const revisions = [{ revisionName: revision, percent: 100 }];
  const rollout = { configurations: [{ configurationName: name, percent: 100, revisions, stepParams: {} }] };
  const localHosts = ['', '.svc', '.svc.cluster.local'].map((suffix) => `${name}.${namespace}${suffix}`);
  return {
    apiVersion: 'networking.internal.knative.dev/v1alpha1',
    kind: 'Ingress',
    metadata: {
      namespace,
      name,
      labels: {
        'serving.knative.dev/route': name,
        'serving.knative.dev/routeNamespace': namespace,
        'serving.knative.dev/service': name,
        ...(hasPolicy && { [POLICY_LABEL]: name }),
      },
      annotations: {
        'networking.internal.knative.dev/rollout': JSON.stringify(rollout),
        'networking.knative.dev/ingress.class': ingressClass,
        'serving.knative.dev/creator': 'admin',
        'serving.knative.dev/lastModifier': 'admin',
      },
    },
    spec: {
      httpOption: 'Enabled',
      rules: [
        { hosts: localHosts, visibility: 'ClusterLocal', http },
        { hosts: [ownHost(app).host], visibility: 'ExternalIP', http },
      ],
      ...(hasCertificate && { tls: [{ hosts: [ownHost(app).host], secretNamespace: namespace, secretName: name }] }),
    },
  };
}

export function secret(app: App, { certificate, key }: Issued): object {
  return { metadata: app, type: 'kubernetes.io/tls', stringData: { 'tls.crt': certificate, 'tls.key': key } };
}

export function policy(app: App): object {
  const authentication = { provider: PROVIDER, audiences: [AUDIENCE] };
  return { apiVersion: PORTICO_API, kind: 'ServicePolicy', metadata: app, spec: { authentication } };
}

export function service(app: App): object {
  const ports = [
    { name: 'http', port: 80, targetPort: BACKEND_PORT },
    { name: 'https', port: 443, targetPort: 8112 },
  ];
  return { metadata: revisionMetadata(app, {}), spec: { ports } };
}

export function endpointSlice(app: App, address: string): object {
  return {
    metadata: revisionMetadata(app, { 'kubernetes.io/service-name': revisionOf(app) }),
    addressType: 'IPv4',
    endpoints: endpoints(address),
    ports: [
      { name: 'https', port: 8112 },
      { name: 'http', port: BACKEND_PORT },
    ],
  };
}

export function endpoints(address: string): object[] {
  return [{ addresses: [address], conditions: { ready: true } }];
}

function revisionMetadata(app: App, moreLabels: Record<string, string>): object {
  const revision = revisionOf(app);
  return {
    namespace: app.namespace,
    name: revision,
    annotations: {
      'autoscaling.knative.dev/class': 'kpa.autoscaling.knative.dev',
      'serving.knative.dev/creator': 'admin',
    },
    labels: {
      app: revision,
      'networking.internal.knative.dev/serverlessservice': revision,
      'networking.internal.knative.dev/serviceType': 'Public',
      'serving.knative.dev/configuration': app.name,
      'serving.knative.dev/configurationGeneration': '1',
      'serving.knative.dev/revision': revision,
      'serving.knative.dev/service': app.name,
      // Otherwise kube-proxy's work on thousands of Services would drown the figures.
      'service.kubernetes.io/service-proxy-name': 'none',
      ...moreLabels,
    },
  };
}
