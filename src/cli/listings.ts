import { byText } from '../api/manifest.ts';
import { INTERNAL_SERVICE } from '../api/names.ts';
import type { Finding } from '../diagnostics/doctor/finding.ts';
import { byKind, describeDifference, describeFailingReplica, type FleetStatus } from '../diagnostics/fleet.ts';
import type { Explanation, ProblemReport, RouteReport } from '../diagnostics/reports.ts';
import {
  counted,
  describeExposure,
  describeHeaders,
  describePolicy,
  describeSplit,
  describeSync,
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
  if (routes.length === 0) return '';
  const showsPolicies = routes.some((route) => policyNames(route) !== '');
  const cells: Record<string, (route: RouteReport) => string> = {
    URL: (route) => route.url + describeHeaders(route),
    LISTENER: listenerOf,
    KINGRESS: describeOwners,
    STATE: ({ state }) => state,
    ...(showsExposure && { 'OPEN TO': describeExposure }),
    ...(showsPolicies && { POLICIES: (route) => policyNames(route) || '-' }),
    BACKENDS: ({ closed, splits }) => (closed ? 'none: 503' : splits.map(describeSplit).join(', ')),
  };
  const rows = routes.map((route) => Object.values(cells).map((cell) => cell(route)));
  return [columns([Object.keys(cells), ...rows]), demandsText(routes)].filter(Boolean).join('\n\n');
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
  const troubles = byKind(notReady);
  const mountWaits = fleet.mountsNotReady.map((wait) => ({ ...wait, kingress: firstFew(wait.kingresses) }));
  const listing = (heading: string, entries: readonly (ProblemReport & { kingress: string })[]) => {
    const rows = entries.map(({ kingress, reason, message }) => [kingress, reason, message]);
    return rows.length > 0 ? columns([[heading, 'REASON', 'MESSAGE'], ...rows]) : '';
  };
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
    `${counted(kingresses, 'KIngress', 'KIngresses')}, ${troubles.kingresses.length} not Ready`,
    listing('KINGRESS', troubles.kingresses),
    listing('DISPATCHER NOT READY', troubles.dispatchers),
    listing('MOUNTS NOT READY', mountWaits),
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
