import { createSocket, type Socket } from 'node:dgram';
import { once } from 'node:events';
import { isIPv6 } from 'node:net';
import type { V1EndpointSlice, V1Service } from '@kubernetes/client-node';
import { type Answer, AUTHORITATIVE_ANSWER, decode, encode, type Packet, RECURSION_AVAILABLE } from 'dns-packet';
import type { Site } from './control-plane.ts';

const NO_SUCH_NAME = 3;
const TTL_SECONDS = 5;
const MAX_ALIASES = 8;

interface Zone {
  readonly services: ReadonlyMap<string, V1Service>;
  readonly slices: ReadonlyMap<string, V1EndpointSlice>;
}

export function resolverConfig({ plans, clusterDomain }: Site, namespace: string): string {
  const search = `${namespace}.svc.${clusterDomain} svc.${clusterDomain} ${clusterDomain}`;
  return `nameserver ${plans[0].node}\nsearch ${search}\noptions ndots:5\n`;
}

/** Serves the names of Services on the node's address. No other name exists. */
export async function serveDns({ plans, clusterDomain }: Site, zone: Zone): Promise<Socket> {
  const suffix = `.svc.${clusterDomain}`;

  function lookUp(name: string, aliasesLeft: number): Answer[] | undefined {
    const canonical = name.toLowerCase().replace(/\.$/, '');
    if (!canonical.endsWith(suffix) || aliasesLeft === 0) return undefined;
    const service = zone.services.get(canonical.slice(0, -suffix.length).split('.').reverse().join('/'));
    if (!service) return undefined;
    const alias = service.spec?.externalName;
    if (alias)
      return [{ type: 'CNAME', name, ttl: TTL_SECONDS, data: alias }, ...(lookUp(alias, aliasesLeft - 1) ?? [])];
    const addresses = service.spec?.clusterIP === 'None' ? readyAddresses(service, zone) : service.spec?.clusterIPs;
    return addresses?.map((data) => ({ type: isIPv6(data) ? 'AAAA' : 'A', name, ttl: TTL_SECONDS, data }));
  }

  function answer({ id, questions }: Packet): Packet {
    const question = questions?.[0];
    const records = question && lookUp(question.name, MAX_ALIASES);
    const flags = AUTHORITATIVE_ANSWER | RECURSION_AVAILABLE | (records ? 0 : NO_SUCH_NAME);
    const answers = records?.filter(({ type }) => type === 'CNAME' || type === question?.type);
    return { type: 'response', id, flags, questions, answers };
  }

  const socket = createSocket(isIPv6(plans[0].node) ? 'udp6' : 'udp4', (message, { port, address }) => {
    try {
      socket.send(encode(answer(decode(message))), port, address, () => {});
    } catch {
      // What is not a query gets no answer.
    }
  });
  await once(socket.bind(53, plans[0].node), 'listening');
  return socket;
}

function readyAddresses({ metadata: service }: V1Service, { slices }: Zone): string[] {
  return [...slices.values()]
    .filter(({ metadata }) => metadata?.namespace === service?.namespace)
    .filter(({ metadata }) => metadata?.labels?.['kubernetes.io/service-name'] === service?.name)
    .flatMap(({ endpoints }) => endpoints ?? [])
    .flatMap(({ conditions, addresses }) => (conditions?.ready === false ? [] : addresses));
}
