import type { RouteReport, StatusReport } from '../reports.ts';
import {
  certificateProblems,
  describeOwner,
  describeWatch,
  firstFew,
  isAdvice,
  isDead,
  rejectionsOf,
} from '../wording.ts';
import { type Content, element, entry } from './elements.ts';
import { unseenGateways } from './gateways.ts';
import type { Reader } from './reader.ts';
import type { Snapshot } from './replica.ts';
import type { Traffic } from './traffic.ts';

const SHOWN_AT_FIRST = 8;

/** A problem as the page lists it. */
interface Item {
  readonly title: string;
  readonly message: string;
  /** Whether it only waits, or is advice. */
  readonly isMinor?: boolean;
}

/** The faults that can affect every route, or make the rest of the page wrong. */
export function ofInstallation({ gateways, readyGatewayPods, failingWatches, handedOverTo }: StatusReport): Item[] {
  const noGateway = 'no gateway pod is ready; run "net-portico doctor"';
  const behind = `this replica has fallen behind, and its table may be old; open the page of ${handedOverTo}`;
  return [
    ...(readyGatewayPods.length === 0 ? [{ title: 'NoGateway', message: noGateway }] : []),
    ...(handedOverTo ? [{ title: 'HandedOver', message: behind }] : []),
    ...failingWatches.map((watch) => ({ title: 'WatchFailing', message: `this replica's ${describeWatch(watch)}` })),
    ...gateways.flatMap(rejectionsOf).map((message) => ({ title: 'GatewayRejected', message })),
  ];
}

/** A KIngress stays Ready when its backend loses its endpoints, so only the routes show that. */
function ofBackends(routes: readonly RouteReport[]): Item[] {
  const urlsByBackend = new Map<string, Set<string>>();
  for (const { url, splits } of routes) {
    for (const { backend } of splits.filter(isDead)) {
      if (backend) urlsByBackend.set(backend, (urlsByBackend.get(backend) ?? new Set<string>()).add(url));
    }
  }
  return [...urlsByBackend].map(([backend, urls]) => ({
    title: `${backend}: NoEndpoints`,
    message: `its share of ${firstFew([...urls])} gets 503; check its pods, and Serving's activator`,
  }));
}

/** The worst come first: what affects everything, what fails requests, what is not applied, what waits, and advice. */
function problemsIn({ status, routes }: Snapshot, traffic: Traffic): Item[] {
  const { certificates, notReady, mountsNotReady, notices } = status;
  const items: Item[] = [
    ...ofInstallation(status),
    ...traffic
      .failures()
      .map(({ service, reason, detail, fix }) => ({ title: `${service}: ${reason}`, message: `${detail}; ${fix}` })),
    ...certificates.flatMap(certificateProblems).map((problem) => ({
      title: 'Certificate',
      message: `${problem.detail}; ${problem.fix}`,
      isMinor: isAdvice(problem),
    })),
    ...ofBackends(routes),
    ...notReady.map(({ kingress, reason, message, state }) => ({
      title: `${describeOwner(kingress)}: ${reason}`,
      message,
      isMinor: state === 'pending',
    })),
    ...mountsNotReady.map(({ kingresses, reason, message }) => ({
      title: `${firstFew(kingresses)}: ${reason}`,
      message,
      isMinor: true,
    })),
    ...notices.map((notice) => ({ title: notice.reason, message: notice.message, isMinor: isAdvice(notice) })),
  ];
  return [...items.filter(({ isMinor }) => !isMinor), ...items.filter(({ isMinor }) => isMinor)];
}

export function drawProblems(snapshot: Snapshot, traffic: Traffic, reader: Reader): Content[] {
  const unseen = unseenGateways(snapshot.status);
  const gaps = [
    unseen.length > 0 ? element('p', 'waiting', `This replica cannot see ${firstFew(unseen)}.`) : '',
    traffic.isMeasured
      ? ''
      : element('p', 'quiet', 'Without figures of traffic, errors and rate limits do not show here.'),
  ].filter(Boolean);
  const { shown, more = '' } = reader.someOf('problems', problemsIn(snapshot, traffic), SHOWN_AT_FIRST);
  if (shown.length === 0) return [element('p', gaps.length > 0 ? '' : 'good', 'None.'), ...gaps];
  const items = shown.map(({ title, message, isMinor }) =>
    entry(title, element('li', '', element('strong', isMinor ? 'waiting' : 'bad', title), ` ${message}`)),
  );
  return [element('ul', '', ...items), more, ...gaps];
}
