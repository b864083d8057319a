import { createHash } from 'node:crypto';
import { RESOURCE_TYPES, type Resources, type ResourceType } from '../envoy/resources.ts';
import type { GatewayStream } from '../xds/gateway-stream.ts';

/** Twelve hexadecimal digits fit into a metric's value without loss. */
const DIGITS = 12;

/**
 * For each type, a digest of the resource versions that a gateway has acknowledged. Gateways that hold the same have
 * the same digests, whichever replica configures them. Resources that are out of use are left out, because a gateway
 * keeps them for a while and a gateway that started later never had them.
 */
export function digestsOf(gateway: GatewayStream, resources: Resources): Partial<Record<ResourceType, string>> {
  const digests: Partial<Record<ResourceType, string>> = {};
  for (const type of RESOURCE_TYPES) {
    const held = gateway.held(type);
    const hash = createHash('sha256');
    for (const name of resources.names(type).sort()) if (held.has(name)) hash.update(`${name} ${held.get(name)}\n`);
    digests[type] = hash.digest('hex').slice(0, DIGITS);
  }
  return digests;
}
