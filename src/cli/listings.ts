import { byText } from '../api/manifest.ts';
import { INTERNAL_SERVICE } from '../api/names.ts';
import type { Finding } from '../diagnostics/doctor/finding.ts';
import { describeDifference, describeFailingReplica, type FleetStatus } from '../diagnostics/fleet.ts';
import type { Explanation, RouteReport } from '../diagnostics/reports.ts';
import {
  counted,
  describeExposure,
  describeHeaders,
  describePolicy,
  describeSplit,
  describeSync,
  dispatcherName,
  firstFew,
  listenerOf,
  policyNames,
  rejectionsOf,
  stepsOf,
} from '../diagnostics/wording.ts';
import { columns } from './terminal.ts';

export function explanationText(explanation: Explanation): string {
  return `${explanation.url}: ${explanation.summary}\n\n${columns(stepsOf(explanation))}`;
}

/** On a DomainMapping's domain, a Dispatcher's route belongs to the KIngress. */
function describeOwners({ owner, dispatcher }: RouteReport): string {
  return dispatcher && dispatcher.owner !== owner ? `${owner} via ${dispatcher.owner}` : owner;
}

export function routesText({ routes }: { routes: readonly RouteReport[] }, showsExposure = false): string {
  const showsPolicies = routes.some((route) => policyNames(route) !== '');
  const rows = routes.map((route) => [
    route.url + describeHeaders(route),
    listenerOf(route),
    describeOwners(route),
    route.state,
    ...(showsExposure ? [describeExposure(route)] : []),
    ...(showsPolicies ? [policyNames(route) || '-'] : []),
    route.closed ? 'none: 503' : route.splits.map(describeSplit).join(', '),
  ]);
  if (rows.length === 0) return '';
  const head = [
    'URL',
    'LISTENER',
    'KINGRESS',
    'STATE',
    ...(showsExposure ? ['OPEN TO'] : []),
    ...(showsPolicies ? ['POLICIES'] : []),
    'BACKENDS',
  ];
  return [columns([head, ...rows]), demandsText(routes)].filter(Boolean).join('\n\n');
}

/** Lists each policy once. A field has a second row if it does something else on some routes, such as mounts. */
function demandsText(routes: readonly RouteReport[]): string {
  const rows = new Map<string, string[]>();
  for (const policy of routes.flatMap(({ policies = [] }) => policies)) {
    for (const { field, text } of policy.demands) {
      const row = [describePolicy(policy), field, text];
      rows.set(row.join('\n'), row);
    }
  }
  const sorted = [...rows.values()].sort(byText(([policy = '']) => policy));
  return sorted.length > 0 ? columns([['POLICY', 'FIELD', 'EFFECT'], ...sorted]) : '';
}

export function statusText(fleet: FleetStatus): string {
  const { replicas, gateways, disconnected, notReady, kingresses } = fleet;
  const pods = [
    ...gateways.map((gateway) => [gateway.pod, gateway.version, gateway.replica, describeSync(gateway)]),
    ...disconnected.map((pod) => [pod, '-', '-', 'not connected']),
  ];
  const troubles = notReady
    .filter(({ kingress }) => !dispatcherName(kingress))
    .map(({ kingress, reason, message }) => [kingress, reason, message]);
  const dispatchers = notReady.flatMap(({ kingress, reason, message }) => {
    const name = dispatcherName(kingress);
    return name ? [[name, reason, message]] : [];
  });
  const mountWaits = fleet.mountsNotReady.map(({ kingresses, reason, message }) => [
    firstFew(kingresses),
    reason,
    message,
  ]);
  const paragraphs = [
    `Controllers: ${replicas.map(({ name, leader }) => (leader ? `${name} (leader)` : name)).join(', ')}`,
    replicas.some(({ leader }) => leader) ? '' : 'None of them leads, so no status is written.',
    fleet.unreachable.join('\n'),
    ...replicas.map(describeFailingReplica),
    pods.length > 0 ? columns([['GATEWAY', 'ENVOY', 'CONTROLLER', 'SYNC'], ...pods]) : 'No gateway is connected.',
    fleet.readyGatewayPods.length > 0
      ? ''
      : `The Service ${INTERNAL_SERVICE} is missing, or leads to no ready gateway.`,
    fleet.differences.map(describeDifference).join('\n'),
    gateways.flatMap(rejectionsOf).join('\n'),
    fleet.notices.map(({ reason, message }) => `${reason}: ${message}`).join('\n'),
    `${counted(kingresses, 'KIngress', 'KIngresses')}, ${troubles.length} not Ready`,
    troubles.length > 0 ? columns([['KINGRESS', 'REASON', 'MESSAGE'], ...troubles]) : '',
    dispatchers.length > 0 ? columns([['DISPATCHER NOT READY', 'REASON', 'MESSAGE'], ...dispatchers]) : '',
    mountWaits.length > 0 ? columns([['MOUNTS NOT READY', 'REASON', 'MESSAGE'], ...mountWaits]) : '',
  ];
  return paragraphs.filter(Boolean).join('\n\n');
}

export function findingsText({ findings }: { findings: readonly Finding[] }): string {
  const count = (wanted: Finding['level']) => counted(findings.filter(({ level }) => level === wanted).length, wanted);
  const rows = findings.map(({ level, check, message, fix }) => [
    level,
    check,
    fix ? `${message}\nfix: ${fix}` : message,
  ]);
  return `${columns(rows)}\n\n${count('error')}, ${count('warning')}`;
}
