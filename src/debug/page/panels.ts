import type { Explanation, StatusReport } from '../reports.ts';
import {
  certificateFaults,
  counted,
  describeSync,
  describeWatch,
  firstFew,
  isAdvice,
  rejectionsOf,
  stepsOf,
} from '../wording.ts';
import { element, someOf } from './elements.ts';

const PROBLEMS_SHOWN = 8;

function row(...cells: (Node | string)[]): Node {
  return element('div', 'row', ...cells.map((cell) => element('span', '', cell)));
}

export function drawProblems(report: StatusReport): Node {
  const {
    notices,
    notReady,
    gateways,
    certificates,
    readyGatewayPods,
    failingWatches = [],
    mountsNotReady = [],
  } = report;
  const problems = [
    ...failingWatches.map((watch) => ['bad', 'WatchFailing', `this replica's ${describeWatch(watch)}`]),
    ...(readyGatewayPods.length === 0 ? [['bad', 'NoGateway', 'no gateway pod is ready']] : []),
    ...gateways.flatMap(rejectionsOf).map((message) => ['bad', 'GatewayRejected', message]),
    ...notices.map(({ reason, message }) => [isAdvice({ reason }) ? 'waiting' : 'bad', reason, message]),
    ...certificates
      .flatMap(certificateFaults)
      .map(({ fatal, message, fix }) => [fatal ? 'bad' : 'waiting', 'Certificate', `${message}; ${fix}`]),
    ...notReady.map(({ kingress, state, reason, message }) => [
      state === 'failed' ? 'bad' : 'waiting',
      `${kingress}: ${reason}`,
      message,
    ]),
    ...mountsNotReady.map(({ kingresses, reason, message }) => [
      'waiting',
      `${firstFew(kingresses)}: ${reason}`,
      message,
    ]),
  ];
  if (problems.length === 0) return element('p', 'good', 'None. Every KIngress is Ready.');
  const draw = ([tone = '', title = '', message = '']: string[]) =>
    element('li', '', element('strong', tone, title), ' ', message);
  return someOf('problems', problems, draw, PROBLEMS_SHOWN);
}

export function drawGateways({ gateways, readyGatewayPods }: StatusReport): Node {
  const connected = gateways.map((gateway) => {
    const sync = describeSync(gateway);
    const tone = sync === 'in sync' ? 'good' : sync.startsWith('rejected') ? 'bad' : 'waiting';
    const since = `connected ${new Date(gateway.connectedAt).toLocaleString()}`;
    return row(gateway.pod, `Envoy ${gateway.version}`, since, element('span', tone, sync));
  });
  const others = readyGatewayPods
    .filter((pod) => !gateways.some((gateway) => gateway.pod === pod))
    .map((pod) => row(pod, '', 'not connected to this replica; "net-portico status" asks them all', ''));
  const rows = [...connected, ...others];
  return rows.length > 0 ? element('div', '', ...rows) : element('p', 'bad', 'None is connected.');
}

export function drawCertificates({ certificates }: StatusReport): Node {
  if (certificates.length === 0) return element('p', 'quiet', 'None is in service.');
  return someOf('certificates', certificates, (certificate) => {
    const { secret, hosts, dnsNames, notAfter } = certificate;
    const faults = certificateFaults(certificate);
    const tone = faults.some(({ fatal }) => fatal) ? 'bad' : faults.length > 0 ? 'waiting' : 'good';
    const expiry = element('span', tone, notAfter.slice(0, 10));
    expiry.title = 'Expires';
    return row(secret, `serves ${counted(hosts.length, 'host')}`, `names ${firstFew(dnsNames)}`, expiry);
  });
}

export function drawExplanation(explanation: Explanation): Node[] {
  const steps = stepsOf(explanation).flatMap(([label, text]) => [element('dt', '', label), element('dd', '', text)]);
  return [element('p', explanation.served ? 'good' : 'bad', explanation.summary), element('dl', '', ...steps)];
}
