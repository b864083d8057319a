import type { RouteReport, ServiceTraffic, StatusReport } from '../reports.ts';
import {
  certificateProblems,
  describeOwner,
  describeShare,
  describeWatch,
  firstFew,
  isAdvice,
  isDead,
  rejectionsOf,
} from '../wording.ts';
import { type Content, element, keyed } from './elements.ts';
import { unseenGateways } from './gateways.ts';
import type { Reader } from './reader.ts';
import type { Snapshot } from './replica.ts';

const SHOWN_AT_FIRST = 8;
/** A busy Service nearly always has a few 5xx answers. From this share on they are a problem. */
const FAILING_SHARE = 0.05;

/** A problem as the page lists it. */
interface Item {
  readonly title: string;
  readonly message: string;
}

/** The faults that can affect every route, or make the rest of the page wrong. */
function ofInstallation(status: StatusReport): Item[] {
  const { gateways, readyGatewayPods, failingWatches = [], handedOverTo } = status;
  const problems: Item[] = [];
  if (readyGatewayPods.length === 0) {
    problems.push({ title: 'NoGateway', message: 'no gateway pod is ready; run "net-portico doctor"' });
  }
  if (handedOverTo) {
    const message = `this replica has fallen behind, and its table may be old; open the page of ${handedOverTo}`;
    problems.push({ title: 'HandedOver', message });
  }
  return [
    ...problems,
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

/** An application can fail while its route is in order. The Service that fails the most requests comes first. */
function ofTraffic(services: readonly ServiceTraffic[]): Item[] {
  return services
    .filter((each) => each.service && each.serverErrorsPerSecond >= FAILING_SHARE * each.requestsPerSecond)
    .sort((a, b) => b.serverErrorsPerSecond - a.serverErrorsPerSecond)
    .map(({ namespace, service, requestsPerSecond, serverErrorsPerSecond }) => ({
      title: `${namespace}/${service}: ServerErrors`,
      message: `${describeShare(serverErrorsPerSecond, requestsPerSecond)} of its requests get a 5xx answer; if nothing else here says why, read its logs`,
    }));
}

function ofOwners({ notReady }: StatusReport, wanted: 'failed' | 'pending'): Item[] {
  return notReady
    .filter(({ state }) => state === wanted)
    .map(({ kingress, reason, message }) => ({ title: `${describeOwner(kingress)}: ${reason}`, message }));
}

function ofCertificates({ certificates }: StatusReport, { advice }: { advice: boolean }): Item[] {
  return certificates
    .flatMap(certificateProblems)
    .filter((problem) => isAdvice(problem) === advice)
    .map(({ detail, fix }) => ({ title: 'Certificate', message: `${detail}; ${fix}` }));
}

function ofNotices({ notices }: StatusReport, { advice }: { advice: boolean }): Item[] {
  return notices
    .filter((notice) => isAdvice(notice) === advice)
    .map(({ reason, message }) => ({ title: reason, message }));
}

function ofMounts({ mountsNotReady = [] }: StatusReport): Item[] {
  return mountsNotReady.map(({ kingresses, reason, message }) => ({
    title: `${firstFew(kingresses)}: ${reason}`,
    message,
  }));
}

/** The worst come first: what affects everything, what fails requests, what is not applied, what waits, and advice. */
export function drawProblems(
  { status, routes }: Snapshot,
  traffic: readonly ServiceTraffic[],
  reader: Reader,
): Content[] {
  const faults = [
    ...ofInstallation(status),
    ...ofCertificates(status, { advice: false }),
    ...ofBackends(routes),
    ...ofOwners(status, 'failed'),
    ...ofTraffic(traffic),
    ...ofNotices(status, { advice: false }),
  ];
  const warnings = [
    ...ofOwners(status, 'pending'),
    ...ofMounts(status),
    ...ofCertificates(status, { advice: true }),
    ...ofNotices(status, { advice: true }),
  ];
  const unseen = unseenGateways(status);
  const gap = unseen.length > 0 ? element('p', 'waiting', `This replica cannot see ${firstFew(unseen)}.`) : '';
  if (faults.length + warnings.length === 0) {
    return gap ? [element('p', '', 'None that this replica knows of.'), gap] : [element('p', 'good', 'None.')];
  }

  const { shown, more = '' } = reader.someOf('problems', [...faults, ...warnings], SHOWN_AT_FIRST);
  const items = shown.map(({ title, message }, index) => {
    const heading = element('strong', index < faults.length ? 'bad' : 'waiting', title);
    return keyed(title, element('li', '', heading, ` ${message}`));
  });
  return [element('ul', '', ...items), more, gap];
}
