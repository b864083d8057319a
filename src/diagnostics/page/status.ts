// Draws the gateways and the certificates of the replica's status.
import type { CertificateReport, StatusReport } from '../reports.ts';
import { certificateProblems, counted, describeSync, firstFew, isAdvice } from '../wording.ts';
import { type Content, element, row, table } from './elements.ts';
import type { Reader } from './reader.ts';

const GATEWAY_HEADINGS = ['Pod', 'Envoy', 'Connected', 'Configuration'];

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
    return row(pod, GATEWAY_HEADINGS, [pod, version, new Date(connectedAt).toLocaleString(), sync]);
  });
  const unseen = unseenGateways(status).map((pod) =>
    row(pod, GATEWAY_HEADINGS, [pod, '', '', element('span', 'waiting', 'unknown to this replica')]),
  );
  if (connected.length + unseen.length === 0) return [element('p', 'bad', 'None is connected.')];
  const hint = 'A replica sees only the gateways that are connected to it. "net-portico status" asks every replica.';
  return [table(GATEWAY_HEADINGS, [...connected, ...unseen]), unseen.length > 0 ? element('p', 'quiet', hint) : ''];
}

const CERTIFICATE_HEADINGS = ['Secret', 'Serves', 'Names', 'Expires'];

function certificateRow(certificate: CertificateReport): HTMLElement {
  const { secret, hosts, uncovered, dnsNames, notAfter } = certificate;
  const names = element('span', '', firstFew(dnsNames));
  if (uncovered.length > 0) names.append(element('div', 'bad', `lacks ${firstFew(uncovered)}`));
  const [expiry] = certificateProblems({ ...certificate, uncovered: [] });
  const tone = expiry && (isAdvice(expiry) ? 'waiting' : 'bad');
  return row(secret, CERTIFICATE_HEADINGS, [
    secret,
    firstFew(hosts),
    names,
    element('span', tone ?? '', notAfter.slice(0, 10)),
  ]);
}

export function drawCertificates({ certificates }: StatusReport, reader: Reader): Content[] {
  if (certificates.length === 0) return [element('p', 'quiet', 'None is in service.')];
  const { shown, more = '' } = reader.someOf('certificates', certificates);
  return [table(CERTIFICATE_HEADINGS, shown.map(certificateRow)), more];
}
