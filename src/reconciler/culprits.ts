import { trialTable } from '../envoy/trial-table.ts';
import type { Entry } from '../routing/router.ts';
import type { GatewayStream } from '../xds/gateway-stream.ts';

export interface Culprit {
  readonly id: string;
  readonly hash: string;
  readonly message: string;
}

/** Halves the suspects until each refusal can mean only one KIngress. */
export async function findCulprits(gateway: GatewayStream, entries: Iterable<Readonly<Entry>>): Promise<Culprit[]> {
  const suspects = [...entries].map(({ kingress: { id, hash }, plan: { claims } }) => ({ id, hash, claims }));

  async function search(group: typeof suspects): Promise<Culprit[]> {
    const [first, second] = group;
    const message = first && (await gateway.trial(trialTable(group.flatMap(({ claims }) => claims))));
    if (!first || message === undefined) return [];
    if (!second) return [{ id: first.id, hash: first.hash, message }];
    const half = group.length >> 1;
    return [...(await search(group.slice(0, half))), ...(await search(group.slice(half)))];
  }

  const culprits = await search(suspects);
  await gateway.trial(trialTable([]));
  return culprits;
}
