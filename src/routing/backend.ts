import type { KIngress } from '../objects/kingress.ts';
import type { SplitSpec } from '../objects/kingress-spec.ts';
import { type Problem, quote } from '../objects/problem.ts';
import type { Service, ServicePort } from '../objects/service.ts';
import { parseBoolean } from '../settings/boolean.ts';
import { isHostname, normalizeHost } from '../settings/hostname.ts';
import { isClusterLocalName, namesOurGateway, spellsLocalAddress } from './external-name.ts';
import type { Backend } from './rule.ts';
import type { World } from './world.ts';

const DISABLE_HTTP2 = ['portico.knative.dev/disable-http2', 'kourier.knative.dev/disable-http2'];

export type Resolution =
  | { readonly backend: Backend }
  | { readonly problem: Problem }
  /** The Service stands for a host of our own gateway; `otherwise` is what it means if we do not serve that host. */
  | { readonly placeholderFor: string; readonly otherwise: Resolution | undefined };

export function resolveBackend(split: SplitSpec, field: string, kingress: KIngress, world: World): Resolution {
  const { namespace } = kingress;
  const named = split.serviceNamespace.trim() || namespace;
  if (named !== namespace) {
    const detail = `${quote(named)} is not this KIngress's namespace`;
    return refuse('BackendNotAllowed', `${field}.serviceNamespace`, detail, `use a Service in "${namespace}"`);
  }
  const name = split.serviceName.trim();
  const id = `${namespace}/${name}`;
  const service = world.service(id);
  if (!service) {
    const detail = `Service ${quote(id)} does not exist`;
    return refuse('BackendNotFound', `${field}.serviceName`, detail, 'create it, or correct the name');
  }

  const direct = () => resolvePort({ id, service, split, field, kingress }, world);
  if (service.externalName === undefined) return direct();

  const hostname = normalizeHost(service.externalName);
  const placeholderFor = `${name}.${namespace}.svc.${world.installation.clusterDomain}`;
  if (namesOurGateway(hostname, world.installation)) return { placeholderFor, otherwise: undefined };
  if (!service.placeholder) return direct();
  // A placeholder names another plugin's gateway during a migration, and its own Route until that Route is Ready.
  const namesAGateway = isClusterLocalName(hostname, world.installation) && hostname !== placeholderFor;
  return { placeholderFor, otherwise: namesAGateway ? direct() : undefined };
}

interface Reference {
  readonly id: string;
  readonly service: Service;
  readonly split: SplitSpec;
  readonly field: string;
  readonly kingress: KIngress;
}

function resolvePort(reference: Reference, world: World): Resolution {
  const { id, service, split, field, kingress } = reference;
  const port = findPort(service, String(split.servicePort).trim());
  if (!port) {
    const known = service.ports.map((each) => (each.name ? `${each.name}:${each.port}` : each.port)).join(', ');
    const detail = `Service "${id}" has no port ${JSON.stringify(split.servicePort)} (it has ${known || 'none'})`;
    return refuse('BackendNotFound', `${field}.servicePort`, detail, 'name one of its ports');
  }
  const { namespace } = kingress;
  const http2Allowed = !DISABLE_HTTP2.some((key) => parseBoolean(kingress.annotations[key] ?? ''));

  if (service.externalName !== undefined) {
    const hostname = normalizeHost(service.externalName);
    const refusal = refuseExternalName(hostname, reference, world);
    const http2 = port.h2c && http2Allowed;
    const name = `dns.${namespace}/${hostname}:${port.port}${http2 ? '/h2' : ''}`;
    return refusal ?? { backend: { name, namespace, target: { hostname, port: port.port }, http2, tls: false } };
  }

  // A Route names port 443 only under system-internal-tls, and goes on doing so for a moment after it is turned off.
  const encrypted = world.network.systemInternalTls || kingress.origin === 'route';
  const tls = encrypted && (port.name === 'https' || port.port === 443);
  if (tls && !world.hasUpstreamTrust()) {
    const detail = `port ${port.port} of Service "${id}" needs TLS, and there is no CA to check it with`;
    const fix = `let Serving create the Secret ${world.installation.systemNamespace}/routing-serving-certs`;
    return refuse('InvalidCertificate', `${field}.servicePort`, detail, fix);
  }
  const http2 = http2Allowed && (tls ? service.ports.some(({ h2c }) => h2c) : port.h2c);
  const name = `svc.${id}:${port.name}${http2 ? '/h2' : ''}${tls ? '/tls' : ''}`;
  return { backend: { name, namespace, target: { service: id, portName: port.name }, http2, tls } };
}

function findPort({ ports, externalName }: Service, typed: string): ServicePort | undefined {
  if (!/^\d+$/.test(typed)) return ports.find(({ name }) => name !== '' && name === typed.toLowerCase());
  const number = Number(typed);
  // An ExternalName Service need not list its ports.
  const unlisted = externalName !== undefined && ports.length === 0 && number >= 1 && number <= 65535;
  return unlisted ? { name: '', port: number, h2c: false } : ports.find(({ port }) => port === number);
}

function refuseExternalName(hostname: string, { id, field }: Reference, world: World): Resolution | undefined {
  const at = `${field}.serviceName`;
  const subject = `Service "${id}" is an ExternalName for ${quote(hostname)}`;
  if (!isHostname(hostname)) {
    return refuse('BackendNotAllowed', at, `${subject}, which is not a host name`, 'correct its externalName');
  }
  if (!world.loopbackBackends && spellsLocalAddress(hostname)) {
    return refuse('BackendNotAllowed', at, `${subject}, a loopback or link-local address`, 'name another host');
  }
  if (!world.settings['allow-external-names']) {
    return refuse('BackendNotAllowed', at, subject, 'set allow-external-names: "true" in config-portico to allow that');
  }
  return undefined;
}

function refuse(reason: Problem['reason'], field: string, detail: string, fix: string): Resolution {
  return { problem: { reason, field, detail, fix } };
}
