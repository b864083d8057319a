import { NETWORKING_API, PORTICO_API } from './names.ts';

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
