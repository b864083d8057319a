// Envoy NACKs a route table, a listener or a filter as a whole, and does not say which part was to blame. So the suspects
// are tried in ever smaller groups, on a table that no request can reach or on a listener that binds no port.

import { hash } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { clusterOptions } from '../envoy/cluster.ts';
import type { GatewayConfig } from '../envoy/config.ts';
import { type Resource, type ResourceType, resourceOf } from '../envoy/resources.ts';
import type { Provider } from '../features/authentication/providers/provider.ts';
import { Endpoints } from '../inputs/endpoints.ts';
import type { Inputs } from '../inputs/inputs.ts';
import type { Settings } from '../settings/settings.ts';
import { type Entry, noChanges } from '../table/table.ts';
import { featureResources, routeOptions } from '../translator/features.ts';
import { filterTrialListener, trialListener } from '../translator/listener.ts';
import type { ServerName } from '../translator/server-names.ts';
import { Translator } from '../translator/translator.ts';
import { controlTable, trialTable } from '../translator/trial-table.ts';
import { isBackendCluster } from '../xds/cluster-removal.ts';
import type { GatewayStream } from '../xds/gateway-stream.ts';

/** Has a gateway load the suspects, and resolves to its NACK's message if there is one. Without any, it is the control. */
type Trial<T> = (suspects: readonly T[]) => Promise<string | undefined>;

/** Finds no suspect if the gateway rejects the control too, because then every trial would fail. */
async function bisect<T>(all: readonly T[], trial: Trial<T>): Promise<{ suspect: T; message: string }[]> {
  async function search(suspects: readonly T[]): ReturnType<typeof bisect<T>> {
    const [first, second] = suspects;
    const message = first && (await trial(suspects));
    if (!first || typeof message !== 'string') return [];
    if (!second) return [{ suspect: first, message }];
    const half = suspects.length >> 1;
    return [...(await search(suspects.slice(0, half))), ...(await search(suspects.slice(half)))];
  }

  if ((await trial([])) !== undefined) return [];
  const found = await search(all);
  // The second control clears the last suspects from the gateway, and shows that no common fault began meanwhile.
  return (await trial([])) === undefined ? found : [];
}

/** Finds the owners whose rules a gateway rejects. */
export async function findRejectedOwners(
  gateway: Pick<GatewayStream, 'trial'>,
  entries: ReadonlyMap<string, Entry>,
  settings: Settings,
) {
  const options = routeOptions(settings);
  const sharedHosts = settings['shared-hosts'].map(({ host }) => host);
  const found = await bisect([...entries.values()], (suspects) => {
    const claims = suspects.flatMap(({ plan }) => plan.claims);
    return gateway.trial(suspects.length > 0 ? trialTable(claims, options) : controlTable(sharedHosts, options));
  });
  const fingerprints = (entry: Entry | undefined) =>
    (entry?.plan.claims ?? []).flatMap(({ rules }) => rules.map(({ fingerprint }) => fingerprint)).join();
  return found.map(({ suspect, message }) => ({
    id: suspect.owner.id,
    message,
    /** An edit, or the fallback after another gateway's NACK, may have replaced the rules that were tried. */
    isUnchanged: () => fingerprints(entries.get(suspect.owner.id)) === fingerprints(suspect),
  }));
}

/**
 * Finds the server names that a gateway rejects, among those that it has not accepted yet. It finds none if the
 * listener has no TLS, if the gateway disconnects, or if it rejects something that a trial lacks, such as the port.
 */
export async function findRefusedServerNames(
  gateway: Pick<GatewayStream, 'held' | 'trialListener'>,
  translator: Pick<Translator, 'tlsListenerParts' | 'listenerHistory'>,
  listenerName: string,
) {
  const parts = translator.tlsListenerParts(listenerName);
  if (!parts) return [];
  const keyOf = (entry: ServerName) => entry.join(' ');
  const accepted = translator.listenerHistory.entriesOf(gateway.held('listeners').get(listenerName) ?? '');
  const cleared = new Set(accepted.map(keyOf));
  const unproven = parts.entries.filter((entry) => !cleared.has(keyOf(entry)));
  const found = await bisect(unproven, (entries) => gateway.trialListener(trialListener({ ...parts, entries })));
  // An entry that has changed meanwhile, by an edit or by the remedy for another gateway's NACK, is not the one tried.
  const present = new Set(translator.tlsListenerParts(listenerName)?.entries.map(keyOf));
  return found
    .filter(({ suspect }) => present.has(keyOf(suspect)))
    .map(({ suspect: [name, secret], message }) => ({ group: parts.group, name, secret, message }));
}

/** Whether anything that the identity providers have published is part of this filter. */
export function namesProviders(config: GatewayConfig, { name, version }: Resource): boolean {
  const withoutProviders = filterOf({ ...config, providers: [] }, name);
  return withoutProviders !== undefined && resourceOf(name, withoutProviders).version !== version;
}

/** Finds the identity providers for which a gateway rejects a filter. */
export function findRejectedProviders(
  gateway: Pick<GatewayStream, 'trialListener'>,
  config: GatewayConfig,
  filterName: string,
) {
  return bisect(config.providers, async (providers) => {
    const filter = filterOf({ ...config, providers }, filterName);
    return filter && gateway.trialListener(filterTrialListener(filter));
  });
}

function filterOf(config: GatewayConfig, filterName: string): Uint8Array | undefined {
  return featureResources(config).find(([type, name]) => type === 'filters' && name === filterName)?.[2];
}

// An identity provider whose keys a gateway has refused is left out of the configuration, so that the keys of the
// others go on changing. None of its tokens is accepted until its record or its settings change.

/** The version under which the rejection of a provider is recorded. */
export function providerVersion(provider: Provider): string {
  return hash('sha256', JSON.stringify(provider), 'base64url').slice(0, 16);
}

export function withoutRejected(providers: readonly Provider[], inputs: Inputs): Provider[] {
  return providers.filter((each) => inputs.rejection(`provider ${each.name}`)?.version !== providerVersion(each));
}

// Whether a change of settings can be the cause of a NACK. It cannot if the refused resource would be the same without it.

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
