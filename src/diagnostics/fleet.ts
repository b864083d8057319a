// Each replica knows the whole table, but only the gateways that are connected to it, and what those refused.

import { setTimeout as sleep } from 'node:timers/promises';
import { byText, groupBy } from '../api/manifest.ts';
import type { GatewayReport, StatusReport, Trouble } from './reports.ts';
import { describeWatch, dispatcherName, firstFew } from './wording.ts';

export type FleetStatus = ReturnType<typeof mergeStatuses>;

function unique<T>(items: readonly T[], keyOf: (item: T) => string): T[] {
  return [...groupBy(items, keyOf).values()].map(([first]) => first);
}

/**
 * Merges the replicas' reports. Where they differ, a replica whose watches work is preferred, and among those the
 * leader.
 */
export function mergeStatuses({ answers, failures }: { answers: { report: StatusReport }[]; failures: string[] }) {
  const reports = answers.map(({ report }) => report).sort((a, b) => Number(b.leader) - Number(a.leader));
  const gateways = reports
    .flatMap(({ gateways, replica }) => gateways.map((gateway) => ({ ...gateway, replica })))
    .sort(byText(({ pod }) => pod));
  const following = reports.filter(({ failingWatches }) => failingWatches.length === 0);
  const trusted = following.length > 0 ? following : reports;
  const readyPods = [...new Set(trusted.flatMap(({ readyGatewayPods }) => readyGatewayPods))];
  const troubles = trusted.flatMap(({ notReady }) => notReady);
  const notices = trusted.flatMap((report) => report.notices);
  const certificates = trusted.flatMap((report) => report.certificates);
  const failedFirst = troubles.sort((a, b) => Number(b.state === 'failed') - Number(a.state === 'failed'));
  return {
    replicas: reports.map(({ replica: name, leader, failingWatches, handedOverTo }) => ({
      name,
      leader,
      failingWatches,
      handedOverTo,
    })),
    unreachable: failures,
    gateways,
    /** Gateway pods that take traffic and have a stream to none of the replicas that answered. */
    disconnected: readyPods.filter((pod) => !gateways.some((gateway) => gateway.pod === pod)),
    /** The pods that the internal Service leads to. Only these are probed, so without one nothing becomes Ready. */
    readyGatewayPods: readyPods,
    differences: differencesAmong(gateways),
    kingresses: trusted[0]?.kingresses ?? 0,
    routeShards: trusted[0]?.routeShards ?? 0,
    notReady: unique(failedFirst, ({ kingress }) => kingress),
    mountsNotReady: trusted[0]?.mountsNotReady ?? [],
    identityProviders: trusted[0]?.identityProviders ?? [],
    notices: unique(notices, ({ message }) => message),
    certificates: unique(certificates, ({ secret }) => secret),
  };
}

/** Parts the troubles of KIngresses from those of Dispatchers, which get their plain names. */
export function byKind(troubles: readonly Trouble[]) {
  const named = troubles.map((trouble) => ({ ...trouble, kingress: dispatcherName(trouble.kingress) ?? '' }));
  return {
    kingresses: troubles.filter(({ kingress }) => !dispatcherName(kingress)),
    dispatchers: named.filter(({ kingress }) => kingress),
  };
}

/** A push in flight is no fault. Neither is MountsReady, which does not affect Ready. */
export function isHealthy(fleet: FleetStatus): boolean {
  const { replicas, unreachable, gateways, readyGatewayPods, disconnected, differences, notReady } = fleet;
  return (
    replicas.some(({ leader }) => leader) &&
    replicas.every(({ failingWatches }) => failingWatches.length === 0) &&
    gateways.length > 0 &&
    readyGatewayPods.length > 0 &&
    !gateways.some(({ types }) => Object.values(types).some(({ state }) => state === 'rejected')) &&
    unreachable.length + disconnected.length + differences.length + notReady.length === 0
  );
}

/**
 * A replica that cannot reach the API server has the same error for every kind, so only the first is described in full.
 */
export function describeFailingReplica({ name, failingWatches, handedOverTo }: FleetStatus['replicas'][number]) {
  const [first] = failingWatches;
  if (!first) return undefined;
  const others = [...new Set(failingWatches.map(({ kind }) => kind))].filter((kind) => kind !== first.kind);
  const lines = [`${name}: its ${describeWatch(first)}`];
  if (others.length > 0) lines.push(`its watches of ${others.join(', ')} fail too`);
  if (handedOverTo) lines.push(`it has handed its gateways to ${handedOverTo}`);
  return lines.join('\n');
}

/** How many more times the replicas are asked, a second apart. A change should reach every gateway within that time. */
const FURTHER_LOOKS = 5;

interface Difference {
  /** A type of resource, such as `routes`. */
  readonly type: string;
  /** The gateway pods, grouped by the digest of the resources that they hold. */
  readonly groups: { readonly digest: string; readonly pods: string[] }[];
}

/**
 * "In sync" compares a gateway with its own replica only, and this compares the gateways with each other at one moment.
 * A gateway that is taking in a change is not compared.
 */
export function differencesAmong(gateways: readonly GatewayReport[]): Difference[] {
  // A replica may not have noticed yet that a gateway has left it, so the newest stream of a pod counts.
  const byAge = gateways.toSorted((a, b) => Date.parse(a.connectedAt) - Date.parse(b.connectedAt));
  const current = [...new Map(byAge.map((gateway) => [gateway.pod, gateway])).values()];
  const allTypes = new Set(current.flatMap(({ digests }) => Object.keys(digests)));

  return [...allTypes].flatMap((type) => {
    const settled = current.filter(({ types, digests }) => digests[type] && types[type]?.state !== 'pending');
    const byDigest = groupBy(settled, ({ digests }) => digests[type] ?? '');
    const groups = [...byDigest].map(([digest, holders]) => ({ digest, pods: holders.map(({ pod }) => pod).sort() }));
    return groups.length > 1 ? { type, groups } : [];
  });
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
