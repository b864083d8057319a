// The product's public names, and Knative's. Released ones never change.
import { createRequire } from 'node:module';

export const NETWORKING_GROUP = 'networking.internal.knative.dev';
export const NETWORKING_API = `${NETWORKING_GROUP}/v1alpha1`;
export const PORTICO_API = 'portico.knative.dev/v1alpha1';

export const INGRESS_CLASS = 'portico.ingress.networking.knative.dev';
export const CONTROLLER_NAME = 'net-portico-controller';
export const SETTINGS_NAME = 'config-portico';
export const SAVED_SETTINGS_NAME = 'portico-last-good-settings';
export const SAVED_CERTIFICATES_NAME = 'portico-last-good-certificates';
export const REJECTIONS_NAME = 'portico-rejections';
export const PROVIDERS_NAME = 'portico-identity-providers';
export const SESSION_KEY_NAME = 'portico-session-key';
export const ENDED_SESSIONS_NAME = 'portico-ended-sessions';
/** The sign-in service's Deployment, Service and Secret all have this name. */
export const SIGN_IN_NAME = 'portico-sign-in';
export const IDENTITY_NAME = 'net-portico-identity';
export const GATEWAY_NAME = 'portico-gateway';
export const PUBLIC_SERVICE = 'portico';
export const PRIVATE_SERVICE = 'portico-private';
export const INTERNAL_SERVICE = 'portico-internal';

export const URL_ANNOTATION = 'portico.knative.dev/url';
export const HELD_ANNOTATION = 'portico.knative.dev/held';
export const EARLIER_ANNOTATION = 'portico.knative.dev/earlier-generations';
export const PROVEN_MOUNTS_ANNOTATION = 'portico.knative.dev/proven-mounts';
export const SERVING_SECRETS_ANNOTATION = 'portico.knative.dev/serving-secrets';
export const PREFIX_ANNOTATION = 'portico.knative.dev/prefix';
export const REWRITE_ANNOTATION = 'portico.knative.dev/rewrite-responses';
export const MOUNT_ANNOTATION = 'portico.knative.dev/mount';
export const STRAYS_ANNOTATION = 'portico.knative.dev/strays';
export const DISABLE_HTTP2_ANNOTATION = 'portico.knative.dev/disable-http2';
export const DISPATCHER_LABEL = 'portico.knative.dev/dispatcher';
export const POLICY_LABEL = 'portico.knative.dev/policy';

export const CONTROLLER_PORTS = { xds: 18000, webhook: 8443, metrics: 9090, debug: 8008 };
export const SIGN_IN_PORTS = { http: 8080, metrics: 9090 };
export const GATEWAY_PORTS = {
  http: 8080,
  https: 8443,
  localHttp: 8081,
  localHttps: 8444,
  privateHttp: 8082,
  privateHttps: 8445,
  probe: 8090,
};
export type GatewayPorts = typeof GATEWAY_PORTS;

/** Where the product is installed. */
export interface Installation {
  readonly systemNamespace: string;
  readonly gatewayNamespace: string;
  readonly clusterDomain: string;
}

export const DEFAULT_INSTALLATION: Installation = {
  systemNamespace: 'knative-serving',
  gatewayNamespace: 'portico-system',
  clusterDomain: 'cluster.local',
};

export function gatewayHostname(service: string, { gatewayNamespace, clusterDomain }: Installation): string {
  return `${service}.${gatewayNamespace}.svc.${clusterDomain}`;
}

export function isClusterLocalName(host: string, { clusterDomain }: Installation): boolean {
  return host.endsWith('.svc') || host.endsWith(`.svc.${clusterDomain}`);
}

/** The version in package.json. */
export const RELEASE: string = createRequire(import.meta.url)('#package').version;

/** The object that the Events about the settings are raised on. */
export function settingsSubject({ systemNamespace }: Installation) {
  return { apiVersion: 'v1', kind: 'ConfigMap', namespace: systemNamespace, name: SETTINGS_NAME };
}

export function wildcardOver(host: string): string {
  return host.replace(/^[^.]*/, '*');
}

/** A kind of object, and the name that the API serves it under. */
export interface Resource {
  readonly apiVersion: string;
  readonly kind: string;
  readonly plural: string;
}

function resource(apiVersion: string, kind: string, plural = `${kind.toLowerCase()}s`): Resource {
  return { apiVersion, kind, plural };
}

export const KINGRESSES = resource(NETWORKING_API, 'Ingress', 'ingresses');
export const CERTIFICATES = resource(NETWORKING_API, 'Certificate');
export const SERVICE_POLICIES = resource(PORTICO_API, 'ServicePolicy', 'servicepolicies');
export const DISPATCHERS = resource(PORTICO_API, 'Dispatcher');
export const ROUTES = resource('serving.knative.dev/v1', 'Route');
export const KNATIVE_SERVICES = resource('serving.knative.dev/v1', 'Service');
export const CONFIGURATIONS = resource('serving.knative.dev/v1', 'Configuration');
export const REVISIONS = resource('serving.knative.dev/v1', 'Revision');
export const DOMAIN_MAPPINGS = resource('serving.knative.dev/v1beta1', 'DomainMapping');
export const SERVICES = resource('v1', 'Service');
export const ENDPOINT_SLICES = resource('discovery.k8s.io/v1', 'EndpointSlice');
export const SECRETS = resource('v1', 'Secret');
export const CONFIG_MAPS = resource('v1', 'ConfigMap');
export const NAMESPACES = resource('v1', 'Namespace');
export const PODS = resource('v1', 'Pod');
export const DEPLOYMENTS = resource('apps/v1', 'Deployment');
export const LEASES = resource('coordination.k8s.io/v1', 'Lease');
export const EVENTS = resource('v1', 'Event');
export const TOKEN_REVIEWS = resource('authentication.k8s.io/v1', 'TokenReview');
export const MUTATING_WEBHOOKS = resource('admissionregistration.k8s.io/v1', 'MutatingWebhookConfiguration');
export const VALIDATING_WEBHOOKS = resource('admissionregistration.k8s.io/v1', 'ValidatingWebhookConfiguration');

export interface Address {
  readonly namespace?: string | undefined;
  readonly name?: string | undefined;
  readonly subresource?: string | undefined;
}

export function pathOf({ apiVersion, plural }: Resource, { namespace, name, subresource }: Address = {}): string {
  let path = `${apiVersion.includes('/') ? '/apis' : '/api'}/${apiVersion}`;
  if (namespace) path += `/namespaces/${encodeURIComponent(namespace)}`;
  path += `/${plural}`;
  if (name) path += `/${encodeURIComponent(name)}`;
  return subresource ? `${path}/${subresource}` : path;
}
