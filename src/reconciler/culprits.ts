import type { RouteOptions } from '../envoy/config.ts';
import { controlTable, trialTable } from '../envoy/trial-table.ts';
import type { Claim } from '../model/claim.ts';
import type { Entry } from '../table/table.ts';
import type { GatewayStream } from '../xds/gateway-stream.ts';

export interface Culprit {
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
export async function findCulprits(
  gateway: Pick<GatewayStream, 'trial'>,
  entries: ReadonlyMap<string, Entry>,
  options: RouteOptions,
): Promise<Culprit[]> {
  async function search(group: readonly Entry[]): Promise<Culprit[]> {
    const [first, second] = group;
    if (!first) return [];
    const message = await gateway.trial(trialTable(group.flatMap(claimsOf), options));
    if (message === undefined) return [];
    if (second) {
      const half = group.length >> 1;
      return [...(await search(group.slice(0, half))), ...(await search(group.slice(half)))];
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
