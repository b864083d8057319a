import type { StatusReport } from '../reports.ts';
import { counted, describeSync } from '../wording.ts';
import { type Content, element, row, table } from './elements.ts';

const HEADINGS = ['Pod', 'Envoy', 'Connected', 'Configuration'];

/** The gateway pods that take traffic, but get their configuration from another replica or from none. */
export function unseenGateways({ gateways, readyGatewayPods }: StatusReport): string[] {
  return readyGatewayPods.filter((pod) => !gateways.some((gateway) => gateway.pod === pod));
}

export function countGateways(status: StatusReport): string {
  const seen = new Set(status.gateways.map(({ pod }) => pod)).size;
  const all = seen + unseenGateways(status).length;
  return seen === all ? counted(all, 'gateway') : `${seen} of ${counted(all, 'gateway')}`;
}

export function drawGateways(status: StatusReport): Content[] {
  const connected = status.gateways.map((gateway) => {
    const { pod, version, connectedAt } = gateway;
    const states = Object.values(gateway.types).map(({ state }) => state);
    const tone = states.includes('rejected') ? 'bad' : states.includes('pending') ? 'waiting' : 'good';
    const sync = element('span', tone, describeSync(gateway));
    return row(pod, HEADINGS, [pod, version, new Date(connectedAt).toLocaleString(), sync]);
  });
  const unseen = unseenGateways(status).map((pod) =>
    row(pod, HEADINGS, [pod, '', '', element('span', 'waiting', 'unknown to this replica')]),
  );
  if (connected.length + unseen.length === 0) return [element('p', 'bad', 'None is connected.')];
  const hint = 'A replica sees only the gateways that are connected to it. "net-portico status" asks every replica.';
  return [table(HEADINGS, [...connected, ...unseen]), unseen.length > 0 ? element('p', 'quiet', hint) : ''];
}
