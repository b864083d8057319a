// Each replica knows the whole table, but only the gateways that are connected to it, and what those refused.
import { byText } from '../objects/order.ts';
import type { Answers } from './replicas.ts';
import type { CertificateReport, GatewayReport, StatusReport, Trouble } from './reports.ts';
import { describeSync } from './wording.ts';

export interface FleetStatus {
  readonly replicas: { readonly name: string; readonly leader: boolean }[];
  readonly unreachable: string[];
  readonly gateways: (GatewayReport & { readonly replica: string })[];
  /** Gateway pods that take traffic and have a stream to none of the replicas that answered. */
  readonly disconnected: string[];
  readonly kingresses: number;
  readonly routeShards: number;
  readonly notReady: Trouble[];
  readonly notices: StatusReport['notices'];
  readonly certificates: CertificateReport[];
}

function unique<T>(items: readonly T[], keyOf: (item: T) => string): T[] {
  const byKey = new Map<string, T>();
  for (const item of items) if (!byKey.has(keyOf(item))) byKey.set(keyOf(item), item);
  return [...byKey.values()];
}

/** Where replicas differ, the leader's word counts. */
export function mergeStatuses({ answers, failures }: Answers<StatusReport>): FleetStatus {
  const reports = answers.map(({ report }) => report).sort((a, b) => Number(b.leader) - Number(a.leader));
  const gateways = reports
    .flatMap(({ gateways, replica }) => gateways.map((gateway) => ({ ...gateway, replica })))
    .sort(byText(({ pod }) => pod));
  const readyPods = new Set(reports.flatMap(({ readyGatewayPods }) => readyGatewayPods));
  const troubles = reports.flatMap(({ notReady }) => notReady);
  const failedFirst = troubles.sort((a, b) => Number(b.state === 'failed') - Number(a.state === 'failed'));
  return {
    replicas: reports.map(({ replica, leader }) => ({ name: replica, leader })),
    unreachable: failures,
    gateways,
    disconnected: [...readyPods].filter((pod) => !gateways.some((gateway) => gateway.pod === pod)),
    kingresses: reports[0]?.kingresses ?? 0,
    routeShards: reports[0]?.routeShards ?? 0,
    notReady: unique(failedFirst, ({ kingress }) => kingress),
    notices: unique(
      reports.flatMap(({ notices }) => notices),
      ({ message }) => message,
    ),
    certificates: unique(
      reports.flatMap(({ certificates }) => certificates),
      ({ secret }) => secret,
    ),
  };
}

/** A push in flight is no fault. */
export function isHealthy({ replicas, unreachable, gateways, disconnected, notReady }: FleetStatus): boolean {
  return (
    replicas.some(({ leader }) => leader) &&
    gateways.length > 0 &&
    !gateways.some((gateway) => describeSync(gateway).startsWith('rejected')) &&
    unreachable.length + disconnected.length + notReady.length === 0
  );
}
