// Whenever a TLS listener gains a chain, Envoy hashes, compares and copies all of its chains, and keeps the former copy
// for the drain time. So the chains do not contain their connection manager. They name it, and it goes out once by ECDS.
//
// The name holds a hash of the manager. Envoy applies an update under the same name to new connections only, so the open
// ones would never meet a filter that was turned on. A new name changes every chain, and that drains them.
import { TypedExtensionConfigSchema } from '../generated/envoy/config/core/v3/extension_pb.js';
import type { Settings } from '../settings/settings.ts';
import type { Side } from './config.ts';
import { trafficManager } from './connection-manager.ts';
import { encode, resourceOf } from './resources.ts';
import { SIDES, settingsOn } from './sides.ts';
import { FROM_ADS_OR_WAIT } from './wire.ts';

/** The connection manager of one side's TLS listener: its ECDS resource, and the network filter that names it. */
export function tlsManager(side: Side, settings: Settings) {
  const typedConfig = trafficManager(side, 'https', settingsOn(side, settings)).configType.value;
  const name = prefixOf(side) + resourceOf('', typedConfig.value).version;
  const source = { configSource: FROM_ADS_OR_WAIT, typeUrls: [typedConfig.typeUrl] };
  return {
    name,
    bytes: encode(TypedExtensionConfigSchema, { name, typedConfig }),
    reference: { name, configType: { case: 'configDiscovery', value: source } } as const,
  };
}

/** The side whose TLS listener has this filter as its connection manager. An HTTP filter has no such side. */
export function sideManagedBy(filter: string): Side | undefined {
  return SIDES.find((side) => filter.startsWith(prefixOf(side)));
}

function prefixOf(side: Side): string {
  return `${side}-https.`;
}
