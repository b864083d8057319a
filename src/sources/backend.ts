// Finds the backend that a reference to a Kubernetes Service stands for.

import { BlockList, isIPv4, isIPv6 } from 'node:net';
import type { SplitSpec } from '../api/kingress.ts';
import {
  INTERNAL_SERVICE,
  type Installation,
  isClusterLocalName,
  PRIVATE_SERVICE,
  PUBLIC_SERVICE,
} from '../api/names.ts';
import { type Problem, quote } from '../api/problem.ts';
import type { Service, ServicePort } from '../api/service.ts';
import { isHostname, normalizeHost } from '../config/scalars.ts';
import type { Inputs } from '../inputs/inputs.ts';
import type { Backend } from '../model/rule.ts';

type BackendReference = Pick<SplitSpec, 'serviceNamespace' | 'serviceName' | 'servicePort'>;

/** What is known of the object that refers to a backend. */
interface Referrer {
  readonly namespace: string;
  /** The YAML path of the reference. */
  readonly field: string;
  readonly allowsHttp2: boolean;
  /** Whether a port that is named `https`, or has the number 443, is one of Knative's encrypted ones. */
  readonly encrypted: boolean;
}

export type Resolution =
  | { readonly backend: Backend }
  | { readonly problem: Problem }
  /**
   * The Service is a placeholder: an ExternalName that stands for a host on our own gateway. `otherwise` is the
   * resolution to use if the table does not have that host.
   */
  | { readonly placeholderFor: string; readonly otherwise: Resolution | undefined };

export function resolveBackend(reference: BackendReference, referrer: Referrer, inputs: Inputs): Resolution {
  const { namespace, field } = referrer;
  const { installation } = inputs;
  const named = reference.serviceNamespace.trim() || namespace;
  if (named !== namespace) {
    const detail = `${quote(named)} is not this KIngress's namespace`;
    return refuse('BackendNotAllowed', `${field}.serviceNamespace`, detail, `use a Service in "${namespace}"`);
  }
  const name = reference.serviceName.trim();
  const id = `${namespace}/${name}`;
  const service = inputs.services.get(id);
  if (!service) {
    const detail = `Service ${quote(id)} does not exist`;
    return refuse('BackendNotFound', `${field}.serviceName`, detail, 'create it, or correct the name');
  }

  const direct = () => resolvePort(service, reference, referrer, inputs);
  if (service.externalName === undefined) return direct();

  const hostname = normalizeHost(service.externalName);
  const placeholderFor = `${name}.${namespace}.svc.${installation.clusterDomain}`;
  if (namesOurGateway(hostname, installation)) return { placeholderFor, otherwise: undefined };
  if (!service.placeholderOf) return direct();
  // A placeholder names another plugin's gateway during a migration, and its own Route until that Route is Ready.
  const namesAGateway = isClusterLocalName(hostname, installation) && hostname !== placeholderFor;
  return { placeholderFor, otherwise: namesAGateway ? direct() : undefined };
}

function resolvePort(service: Service, reference: BackendReference, referrer: Referrer, inputs: Inputs): Resolution {
  const { namespace, field, allowsHttp2, encrypted } = referrer;
  const id = `${namespace}/${reference.serviceName.trim()}`;
  const port = findPort(service, String(reference.servicePort).trim());
  if (!port) {
    const known = service.ports.map((each) => (each.name ? `${each.name}:${each.port}` : each.port)).join(', ');
    const detail = `Service "${id}" has no port ${JSON.stringify(reference.servicePort)} (it has ${known || 'none'})`;
    return refuse('BackendNotFound', `${field}.servicePort`, detail, 'name one of its ports');
  }

  if (service.externalName !== undefined) {
    const hostname = normalizeHost(service.externalName);
    const refusal = refuseExternalName(hostname, id, `${field}.serviceName`, inputs);
    const http2 = port.h2c && allowsHttp2;
    const name = `dns.${namespace}/${hostname}:${port.port}${http2 ? '/h2' : ''}`;
    return refusal ?? { backend: { name, namespace, target: { hostname, port: port.port }, http2, tls: false } };
  }

  const tls = encrypted && (port.name === 'https' || port.port === 443);
  if (tls && inputs.knativeAuthorities().length === 0) {
    const detail = `port ${port.port} of Service "${id}" needs TLS, and there is no CA to check it with`;
    const fix = `let Serving create the Secret ${inputs.installation.systemNamespace}/routing-serving-certs`;
    return refuse('InvalidCertificate', `${field}.servicePort`, detail, fix);
  }
  const http2 = allowsHttp2 && (tls ? service.ports.some(({ h2c }) => h2c) : port.h2c);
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

function refuseExternalName(hostname: string, id: string, field: string, inputs: Inputs): Resolution | undefined {
  const subject = `Service "${id}" is an ExternalName for ${quote(hostname)}`;
  if (!isHostname(hostname)) {
    return refuse('BackendNotAllowed', field, `${subject}, which is not a host name`, 'correct its externalName');
  }
  if (!inputs.loopbackBackends && spellsLocalAddress(hostname)) {
    return refuse('BackendNotAllowed', field, `${subject}, a loopback or link-local address`, 'name another host');
  }
  if (!inputs.settings['allow-external-names']) {
    const fix = 'set allow-external-names: "true" in config-portico to allow that';
    return refuse('BackendNotAllowed', field, subject, fix);
  }
  return undefined;
}

function refuse(reason: Problem['reason'], field: string, detail: string, fix: string): Resolution {
  return { problem: { reason, field, detail, fix } };
}

const gatewayLocal = new BlockList();
gatewayLocal.addSubnet('0.0.0.0', 8);
gatewayLocal.addSubnet('127.0.0.0', 8);
gatewayLocal.addSubnet('169.254.0.0', 16);
gatewayLocal.addSubnet('::', 127, 'ipv6');
gatewayLocal.addSubnet('fe80::', 10, 'ipv6');

const LOCAL_NAME = /(?:^|\.)(?:localhost|localhost\.localdomain|ip6-localhost|ip6-loopback)$/;
/** Wildcard DNS services resolve such a name to the address inside it. */
const EMBEDDED_ADDRESS = /(?:^|[.-])(?:127(?:[.-]\d{1,3}){3}|169[.-]254(?:[.-]\d{1,3}){2}|0(?:[.-]0){3})(?:[.-]|$)/;
/** Two of them also read eight hexadecimal digits, which under any other domain are more likely a hash. */
const EMBEDDED_HEX = /(?:^|[.-])(?:7f[\da-f]{6}|a9fe[\da-f]{4}|0{8})\.(?:nip|sslip)\.io$/;

/** Those services write an IPv6 address with dashes for colons. */
function spellsLocalIpv6(label: string): boolean {
  const address = label.replaceAll('-', ':');
  return isIPv6(address) && gatewayLocal.check(address, 'ipv6');
}

/** Whether a host name spells a loopback or link-local address, in any notation that a resolver reads. */
function spellsLocalAddress(hostname: string): boolean {
  if ([LOCAL_NAME, EMBEDDED_ADDRESS, EMBEDDED_HEX].some((pattern) => pattern.test(hostname))) return true;
  if (hostname.split('.').some(spellsLocalIpv6)) return true;
  // The URL parser reads the decimal, octal, hexadecimal and short forms of an IPv4 address.
  const address = URL.parse(`http://${hostname}`)?.hostname ?? '';
  return isIPv4(address) && gatewayLocal.check(address);
}

export function namesOurGateway(hostname: string, { gatewayNamespace, clusterDomain }: Installation): boolean {
  return [INTERNAL_SERVICE, PRIVATE_SERVICE, PUBLIC_SERVICE].some((service) =>
    ['', '.svc', `.svc.${clusterDomain}`].some((suffix) => hostname === `${service}.${gatewayNamespace}${suffix}`),
  );
}
