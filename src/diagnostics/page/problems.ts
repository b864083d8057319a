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
import type { Reader } from './reader.ts';
import type { Snapshot } from './replica.ts';
import { unseenGateways } from './status.ts';
import type { Traffic } from './traffic.ts';

const SHOWN_AT_FIRST = 8;

/** A problem as the page lists it. A minor one only waits, or is advice. */
function item(title: string, message: string, isMinor = false) {
  return { title, message, isMinor };
}

/** The faults that can affect every route, or make the rest of the page wrong. */
export function ofInstallation({ gateways, readyGatewayPods, failingWatches, handedOverTo }: StatusReport) {
  const behind = `this replica has fallen behind, and its table may be old; open the page of ${handedOverTo}`;
  return [
    ...(readyGatewayPods.length === 0 ? [item('NoGateway', 'no gateway pod is ready; run "net-portico doctor"')] : []),
    ...(handedOverTo ? [item('HandedOver', behind)] : []),
    ...failingWatches.map((watch) => item('WatchFailing', `this replica's ${describeWatch(watch)}`)),
    ...gateways.flatMap(rejectionsOf).map((message) => item('GatewayRejected', message)),
  ];
}

/** A KIngress stays Ready when its backend loses its endpoints, so only the routes show that. */
function ofBackends(routes: readonly RouteReport[]) {
  const urlsByBackend = new Map<string, Set<string>>();
  for (const { url, splits } of routes) {
    for (const { backend } of splits.filter(isDead)) {
      if (backend) urlsByBackend.set(backend, (urlsByBackend.get(backend) ?? new Set<string>()).add(url));
    }
  }
  const fix = "check its pods, and Serving's activator";
  return [...urlsByBackend].map(([backend, urls]) =>
    item(`${backend}: NoEndpoints`, `its share of ${firstFew([...urls])} gets 503; ${fix}`),
  );
}

/** The worst come first: what affects everything, what fails requests, what is not applied, what waits, and advice. */
function problemsIn({ status, routes }: Snapshot, traffic: Traffic) {
  const { notReady, mountsNotReady, notices } = status;
  const certificates = status.certificates.flatMap(certificateProblems);
  const items = [
    ...ofInstallation(status),
    ...traffic.failures().map(({ service, reason, detail, fix }) => item(`${service}: ${reason}`, `${detail}; ${fix}`)),
    ...certificates.map((problem) => item('Certificate', `${problem.detail}; ${problem.fix}`, isAdvice(problem))),
    ...ofBackends(routes),
    ...notReady.map(({ kingress, reason, message, state }) =>
      item(`${describeOwner(kingress)}: ${reason}`, message, state === 'pending'),
    ),
    ...mountsNotReady.map(({ kingresses, reason, message }) =>
      item(`${firstFew(kingresses)}: ${reason}`, message, true),
    ),
    ...notices.map((notice) => item(notice.reason, notice.message, isAdvice(notice))),
  ];
  return [...items.filter(({ isMinor }) => !isMinor), ...items.filter(({ isMinor }) => isMinor)];
}

export function drawProblems(snapshot: Snapshot, traffic: Traffic, reader: Reader): Content[] {
  const unseen = unseenGateways(snapshot.status);
  const gaps = [
    unseen.length > 0 ? element('p', 'waiting', `This replica cannot see ${firstFew(unseen)}.`) : '',
    traffic.isMeasured ? '' : element('p', 'quiet', 'Without figures of traffic, failing requests do not show.'),
  ].filter(Boolean);
  const { shown, more = '' } = reader.someOf('problems', problemsIn(snapshot, traffic), SHOWN_AT_FIRST);
  if (shown.length === 0) return [element('p', gaps.length > 0 ? '' : 'good', 'None.'), ...gaps];
  const items = shown.map(({ title, message, isMinor }) =>
    entry(title, element('li', '', element('strong', isMinor ? 'waiting' : 'bad', title), ` ${message}`)),
  );
  return [element('ul', '', ...items), more, ...gaps];
}
