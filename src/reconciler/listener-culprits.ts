// Envoy refuses a TLS listener as a whole, and does not say which server name was to blame. Suspects are tried on a
// listener that binds no port, so finding the culprit costs the others no connection.
import type { Side } from '../envoy/config.ts';
import { trialListener } from '../envoy/listener.ts';
import type { ServerName } from '../envoy/server-names.ts';
import type { Translator } from '../envoy/translator.ts';
import type { GatewayStream } from '../xds/gateway-stream.ts';

export interface RefusedServerName {
  readonly side: Side;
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
  const { side } = parts;
  const accepted = translator.listenerHistory.entriesOf(gateway.held('listeners').get(listenerName) ?? '');
  const cleared = new Set(accepted.map(keyOf));
  const suspects = parts.entries.filter((entry) => !cleared.has(keyOf(entry)));
  const objectionTo = (entries: readonly ServerName[]) => gateway.trialListener(trialListener({ ...parts, entries }));

  async function search(group: readonly ServerName[]): Promise<RefusedServerName[]> {
    const [first, second] = group;
    if (!first) return [];
    const message = await objectionTo(group);
    if (message === undefined) return [];
    if (!second) return [{ side, name: first[0], secret: first[1], message }];
    const half = group.length >> 1;
    return [...(await search(group.slice(0, half))), ...(await search(group.slice(half)))];
  }

  const acceptsBareListener = async () => (await objectionTo([])) === undefined;
  if (!(await acceptsBareListener())) return [];
  const culprits = await search(suspects);
  // A common fault that began during the search has made every later trial fail.
  if (!(await acceptsBareListener())) return [];
  // An entry that has changed meanwhile, by an edit or by the remedy for another gateway's refusal, is not the one tried.
  const present = new Set(translator.tlsListenerParts(listenerName)?.entries.map(keyOf));
  return culprits.filter(({ name, secret }) => present.has(keyOf([name, secret])));
}

function keyOf(entry: ServerName): string {
  return entry.join(' ');
}
