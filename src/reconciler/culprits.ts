import { trialTable } from '../envoy/trial-table.ts';
import type { Claim } from '../routing/plan.ts';
import type { Entry } from '../routing/router.ts';
import type { GatewayStream } from '../xds/gateway-stream.ts';

export interface Culprit {
  readonly id: string;
  readonly message: string;
}

/** Halves the suspects until each refusal can mean only one KIngress. */
export async function findCulprits(
  gateway: GatewayStream,
  entries: ReadonlyMap<string, Readonly<Entry>>,
): Promise<Culprit[]> {
  const suspects = [...entries].map(([id, { plan }]) => ({ id, claims: plan.claims }));

  async function search(group: typeof suspects): Promise<(Culprit & { tried: string })[]> {
    const [first, second] = group;
    const message = first && (await gateway.trial(trialTable(group.flatMap(({ claims }) => claims))));
    if (!first || message === undefined) return [];
    if (!second) return [{ id: first.id, tried: fingerprints(first.claims), message }];
    const half = group.length >> 1;
    return [...(await search(group.slice(0, half))), ...(await search(group.slice(half)))];
  }

  const culprits = await search(suspects);
  await gateway.trial(trialTable([]));
  // Rules that have changed meanwhile, by an edit or by the remedy for another gateway's refusal, are not the ones tried.
  return culprits.filter(({ id, tried }) => fingerprints(entries.get(id)?.plan.claims ?? []) === tried);
}

function fingerprints(claims: readonly Claim[]): string {
  return claims.flatMap(({ rules }) => rules.map(({ fingerprint }) => fingerprint)).join();
}
