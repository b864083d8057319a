// Whether a change of settings can be the cause of a NACK. It cannot if the refused resource would be the same without it.
import { isDeepStrictEqual } from 'node:util';
import { clusterOptions } from '../envoy/cluster.ts';
import type { GatewayConfig } from '../envoy/config.ts';
import type { ResourceType } from '../envoy/resources.ts';
import { Endpoints } from '../inputs/endpoints.ts';
import type { Settings } from '../settings/settings.ts';
import { noChanges } from '../table/table.ts';
import { routeOptions } from '../translator/features.ts';
import { Translator } from '../translator/translator.ts';
import { isBackendCluster } from '../xds/delayed-removal.ts';

export function differsUnder(earlier: Settings, config: GatewayConfig, type: ResourceType, name: string): boolean {
  const [before, now] = [earlier, config.settings].map((settings) => settingsPart({ ...config, settings }, type, name));
  return !isDeepStrictEqual(before, now);
}

/** What the settings put into a resource, without what tenants and identity providers do. */
function settingsPart(config: GatewayConfig, type: ResourceType, name: string): unknown {
  const { settings } = config;
  if (type === 'routes' || type === 'scopes') {
    return [routeOptions(settings), settings['shared-hosts'], settings['route-shards']];
  }
  if (type === 'clusters' && isBackendCluster(name)) return clusterOptions(config);

  const translator = new Translator({ endpoints: new Endpoints(), sections: () => [], keyPair: () => undefined });
  // A TLS listener exists only with a certificate.
  const defaultSecrets = { external: 'any', local: 'any' };
  const addresses = settings['listen-ip-addresses'];
  Array.from(translator.apply(noChanges(), { ...config, providers: [], defaultSecrets, addresses }));
  return translator.resources.get(type, name)?.version;
}
