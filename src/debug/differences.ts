// "In sync" compares a gateway with its own replica only. This file compares the gateways with each other.
import { setTimeout as sleep } from 'node:timers/promises';
import type { GatewayReport } from './reports.ts';
import { firstFew } from './wording.ts';

/** How many more times the replicas are asked, a second apart. A change should reach every gateway within that time. */
const FURTHER_LOOKS = 5;

export interface Difference {
  /** A type of resource, such as `routes`. */
  readonly type: string;
  /** The gateway pods, grouped by the digest of the resources that they hold. */
  readonly groups: { readonly digest: string; readonly pods: string[] }[];
}

/** The differences at one moment. A gateway that is taking in a change is not compared. */
export function differencesAmong(gateways: readonly GatewayReport[]): Difference[] {
  // A replica may not have noticed yet that a gateway has left it, so the newest stream of a pod counts.
  const byAge = gateways.toSorted((a, b) => Date.parse(a.connectedAt) - Date.parse(b.connectedAt));
  const current = [...new Map(byAge.map((gateway) => [gateway.pod, gateway])).values()];
  const allTypes = new Set(current.flatMap(({ digests }) => Object.keys(digests)));

  const differences: Difference[] = [];
  for (const type of allTypes) {
    const podsByDigest = new Map<string, string[]>();
    for (const { pod, types, digests } of current) {
      const digest = digests[type];
      if (!digest || types[type]?.state === 'pending') continue;
      podsByDigest.set(digest, [...(podsByDigest.get(digest) ?? []), pod].sort());
    }
    const groups = [...podsByDigest].map(([digest, pods]) => ({ digest, pods }));
    if (groups.length > 1) differences.push({ type, groups });
  }
  return differences;
}

/**
 * Returns those of the given differences that are not just a change being pushed. A difference lasts if it shows in
 * every answer, and one of its digests stays the same throughout. On a busy cluster, healthy gateways may differ in
 * every answer too, but all their digests keep changing.
 */
export async function lastingDifferences(
  first: readonly Difference[],
  lookAgain: () => Promise<readonly Difference[]>,
  pauseMs = 1000,
): Promise<Difference[]> {
  let suspects = first.map((difference) => ({ difference, unmoved: difference.groups.map(({ digest }) => digest) }));
  for (let look = 0; look < FURTHER_LOOKS && suspects.length > 0; look++) {
    await sleep(pauseMs);
    const present = await lookAgain();
    suspects = suspects.flatMap((suspect) => {
      const difference = present.find(({ type }) => type === suspect.difference.type);
      const unmoved = suspect.unmoved.filter((digest) => difference?.groups.some((group) => group.digest === digest));
      return difference && unmoved.length > 0 ? [{ difference, unmoved }] : [];
    });
  }
  return suspects.map(({ difference }) => difference);
}

export function describeDifference({ type, groups }: Difference): string {
  const holdings = groups.map(({ digest, pods }) => `${digest} on ${firstFew(pods)}`);
  return `the gateways hold different ${type}: ${holdings.join(', but ')}`;
}
