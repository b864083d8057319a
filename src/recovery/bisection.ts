import type { ListenerGroup, RouteOptions } from '../envoy/config.ts';
import type { Claim } from '../model/claim.ts';
import type { Entry } from '../table/table.ts';
import { trialListener } from '../translator/listener.ts';
import type { ServerName } from '../translator/server-names.ts';
import type { Translator } from '../translator/translator.ts';
import { controlTable, trialTable } from '../translator/trial-table.ts';
import type { GatewayStream } from '../xds/gateway-stream.ts';

export interface RejectedOwner {
  /** The id of the owner whose rules were rejected. */
  readonly id: string;
  readonly message: string;
  /**
   * Whether the owner still has the rules that were tried. An edit, or the fallback after another gateway's rejection,
   * may have replaced them during the search.
   */
  isUnchanged(): boolean;
}

/**
 * Finds the owners whose rules a gateway rejects, by bisection: it sends the gateway trial tables with ever fewer
 * owners. It finds none if the gateway refuses the control table too, because then every trial would fail.
 */
export async function findRejectedOwners(
  gateway: Pick<GatewayStream, 'trial'>,
  entries: ReadonlyMap<string, Entry>,
  options: RouteOptions,
): Promise<RejectedOwner[]> {
  async function search(suspects: readonly Entry[]): Promise<RejectedOwner[]> {
    const [first, second] = suspects;
    if (!first) return [];
    const message = await gateway.trial(trialTable(suspects.flatMap(claimsOf), options));
    if (message === undefined) return [];
    if (second) {
      const half = suspects.length >> 1;
      return [...(await search(suspects.slice(0, half))), ...(await search(suspects.slice(half)))];
    }
    const { id } = first.owner;
    return [{ id, message, isUnchanged: () => fingerprints(entries.get(id)) === fingerprints(first) }];
  }

  const acceptsControl = async () => (await gateway.trial(controlTable(options))) === undefined;
  if (!(await acceptsControl())) return [];
  const culprits = await search([...entries.values()]);
  // The second control table clears the last suspects from the gateway, and shows that no common fault began meanwhile.
  return (await acceptsControl()) ? culprits : [];
}

function claimsOf(entry: Entry | undefined): readonly Claim[] {
  return entry?.plan.claims ?? [];
}

function fingerprints(entry: Entry | undefined): string {
  return claimsOf(entry)
    .flatMap(({ rules }) => rules.map(({ fingerprint }) => fingerprint))
    .join();
}

// Envoy refuses a TLS listener as a whole, and does not say which server name was to blame. Suspects are tried on a
// listener that binds no port, so finding the culprit costs the others no connection.

export interface RefusedServerName {
  readonly group: ListenerGroup;
  /** A host, or a wildcard such as `*.example.com`. */
  readonly name: string;
  /** The Secret that the name is served with, as `namespace/name`. */
  readonly secret: string;
  readonly message: string;
}

/**
 * Finds the server names that a gateway refuses, by bisecting those that it has not accepted yet. It finds none if the
 * listener has no TLS or is refused without any server name, if the gateway disconnects, or if it refuses something that
 * a trial does not have, such as the listener's port.
 */
export async function findRefusedServerNames(
  gateway: Pick<GatewayStream, 'held' | 'trialListener'>,
  translator: Pick<Translator, 'tlsListenerParts' | 'listenerHistory'>,
  listenerName: string,
): Promise<RefusedServerName[]> {
  const parts = translator.tlsListenerParts(listenerName);
  if (!parts) return [];
  const { group } = parts;
  const accepted = translator.listenerHistory.entriesOf(gateway.held('listeners').get(listenerName) ?? '');
  const cleared = new Set(accepted.map(keyOf));
  const unproven = parts.entries.filter((entry) => !cleared.has(keyOf(entry)));
  const objectionTo = (entries: readonly ServerName[]) => gateway.trialListener(trialListener({ ...parts, entries }));

  async function search(suspects: readonly ServerName[]): Promise<RefusedServerName[]> {
    const [first, second] = suspects;
    if (!first) return [];
    const message = await objectionTo(suspects);
    if (message === undefined) return [];
    if (!second) return [{ group, name: first[0], secret: first[1], message }];
    const half = suspects.length >> 1;
    return [...(await search(suspects.slice(0, half))), ...(await search(suspects.slice(half)))];
  }

  const acceptsBareListener = async () => (await objectionTo([])) === undefined;
  if (!(await acceptsBareListener())) return [];
  const culprits = await search(unproven);
  // A common fault that began during the search has made every later trial fail.
  if (!(await acceptsBareListener())) return [];
  // An entry that has changed meanwhile, by an edit or by the remedy for another gateway's refusal, is not the one tried.
  const present = new Set(translator.tlsListenerParts(listenerName)?.entries.map(keyOf));
  return culprits.filter(({ name, secret }) => present.has(keyOf([name, secret])));
}

function keyOf(entry: ServerName): string {
  return entry.join(' ');
}
