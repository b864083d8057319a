// Checks on the two Services that lead to the gateways from outside the cluster.

import { BlockList, isIPv6 } from 'node:net';
import { z } from 'zod';
import type { Manifest } from '../../api/manifest.ts';
import { GATEWAY_PORTS, PRIVATE_SERVICE, PUBLIC_SERVICE, pathOf, SERVICES, SETTINGS_NAME } from '../../api/names.ts';
import { hasPrivateHosts } from '../../model/privacy.ts';
import { INSTALL } from '../causes.ts';
import { type Cluster, error, type Finding, ok, readSettings, warning } from './finding.ts';

const CHECK = 'private hosts';
const PRIVATE_PORTS = [GATEWAY_PORTS.privateHttp, GATEWAY_PORTS.privateHttps, 'private-http', 'private-https'];

const unroutable = new BlockList();
unroutable.addSubnet('10.0.0.0', 8);
unroutable.addSubnet('100.64.0.0', 10);
unroutable.addSubnet('172.16.0.0', 12);
unroutable.addSubnet('192.168.0.0', 16);
unroutable.addSubnet('fc00::', 7, 'ipv6');

const addressSchema = z.object({ ip: z.string().optional(), hostname: z.string().optional() });
const serviceSchema = z.object({
  spec: z.object({
    type: z.string(),
    ports: z.array(z.object({ targetPort: z.union([z.number(), z.string()]) })).default([]),
    ipFamilies: z.array(z.string()).default([]),
    loadBalancerSourceRanges: z.array(z.string()).default([]),
  }),
  status: z.object({ loadBalancer: z.object({ ingress: z.array(addressSchema).default([]) }) }),
});

type LoadBalancer = z.infer<typeof serviceSchema>;

export async function checkPublicService({ client, gatewayNamespace: namespace }: Cluster) {
  const subject = `Service "${namespace}/${PUBLIC_SERVICE}"`;
  const manifest = await client.get(pathOf(SERVICES, { namespace, name: PUBLIC_SERVICE }));
  if (!manifest) return error('load balancer', `${subject} does not exist`, INSTALL);
  return judgeAddress('load balancer', subject, serviceSchema.parse(manifest));
}

function judgeAddress(check: string, subject: string, { spec, status }: LoadBalancer): Finding {
  if (spec.type !== 'LoadBalancer') return ok(check, `${subject} is a ${spec.type}, which needs no address`);
  const addresses = status.loadBalancer.ingress.map(({ ip, hostname }) => ip ?? hostname).join(', ');
  if (addresses) return ok(check, addresses);
  return error(check, `${subject} has no address`, 'install a load balancer, or change its type to NodePort');
}

/** Checks that private hosts have their Service, and that it does not face the internet. */
export async function checkPrivateService(cluster: Cluster): Promise<Finding[]> {
  const { client, gatewayNamespace: namespace } = cluster;
  const { settings } = await readSettings(cluster);
  if (!settings) return [];
  const subject = `Service "${namespace}/${PRIVATE_SERVICE}"`;
  const manifest = await client.get(pathOf(SERVICES, { namespace, name: PRIVATE_SERVICE }));
  if (!hasPrivateHosts(settings)) {
    const fix = `set private-domains in ${SETTINGS_NAME}, or delete that Service`;
    return manifest ? [warning(CHECK, `${subject} leads nowhere, as no host is private`, fix)] : [];
  }
  if (manifest) return [judgePrivacy(subject, manifest)];
  const fix = 'adapt and apply docs/examples/portico-private.yaml';
  return [error(CHECK, `${subject} does not exist, so only pods can reach the private hosts`, fix)];
}

function familyOf(addressOrRange: string): string {
  return addressOrRange.includes(':') ? 'IPv6' : 'IPv4';
}

/** Whether the source ranges keep out anybody of an IP family. A range such as 0.0.0.0/0 keeps out nobody. */
function limits(ranges: readonly string[], family: string): boolean {
  const ofFamily = ranges.filter((range) => familyOf(range) === family);
  return ofFamily.length > 0 && !ofFamily.some((range) => range.trim().endsWith('/0'));
}

function judgePrivacy(subject: string, manifest: Manifest): Finding {
  const service = serviceSchema.parse(manifest);
  const { spec, status } = service;
  if (!spec.ports.some(({ targetPort }) => PRIVATE_PORTS.includes(targetPort))) {
    const fix = `give it the target ports ${GATEWAY_PORTS.privateHttp} and ${GATEWAY_PORTS.privateHttps}`;
    return error(CHECK, `${subject} does not lead to the private listeners`, fix);
  }
  const { ingress } = status.loadBalancer;
  if (spec.type !== 'LoadBalancer' || ingress.length === 0) return judgeAddress(CHECK, subject, service);
  // kube-proxy applies a range only to its own IP family, and admits everybody in a family that has none.
  const ranges = spec.loadBalancerSourceRanges;
  const open = spec.ipFamilies.find((family) => !ranges.map(familyOf).includes(family));
  if (open && ranges.length > 0) {
    const fix = `add an ${open} range to its loadBalancerSourceRanges, or give it no ${open} address`;
    return error(CHECK, `${subject} has no source range for ${open}, so it admits everybody over ${open}`, fix);
  }
  const exposed = ingress.find(
    ({ ip }) => ip && !unroutable.check(ip, isIPv6(ip) ? 'ipv6' : 'ipv4') && !limits(ranges, familyOf(ip)),
  );
  const fix = "give it your provider's annotation for an internal load balancer, or loadBalancerSourceRanges";
  if (exposed) return warning(CHECK, `${subject} has the public address ${exposed.ip}, and admits everybody`, fix);
  // A load balancer of AWS has only a name, which does not show whether it faces the internet.
  const named = !limitOf(manifest) && ingress.find(({ ip }) => !ip)?.hostname;
  if (named) return warning(CHECK, `${subject} has the name ${named}, and nothing says that it is internal`, fix);
  return judgeAddress(CHECK, subject, service);
}

/** What keeps the internet from a Service. Each common cloud's annotation for an internal address has that word in it. */
export function limitOf(service: Manifest): string | undefined {
  const { type, loadBalancerSourceRanges: ranges } = serviceSchema.parse(service).spec;
  if (type !== 'LoadBalancer') return `the type ${type}`;
  if (limits(ranges, 'IPv4') || limits(ranges, 'IPv6')) return 'loadBalancerSourceRanges';
  const internal = Object.entries(service.metadata.annotations ?? {}).find(
    ([key, value]) => /^internal$/i.test(value) || (key.includes('internal') && value !== 'false'),
  );
  return internal && `the annotation ${internal[0]}`;
}

export function isLoadBalancer(service: Manifest): boolean {
  return serviceSchema.parse(service).spec.type === 'LoadBalancer';
}
