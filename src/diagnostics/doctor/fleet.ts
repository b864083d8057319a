// The checks of `doctor` that read the status reports of the controller's replicas.

import { groupBy } from '../../api/manifest.ts';
import { CONTROLLER_NAME, INTERNAL_SERVICE, type Installation, SETTINGS_NAME } from '../../api/names.ts';
import { REAPPLY } from '../causes.ts';
import { byKind, describeDifference, describeFailingReplica, type FleetStatus } from '../fleet.ts';
import type { MountWait, ProblemReport, ProviderReport, Trouble } from '../reports.ts';
import { certificateProblems, checkOf, counted, firstFew, isAdvice, rejectionsOf } from '../wording.ts';
import { error, type Finding, ok, warning } from './finding.ts';

/** From this many KIngresses on, rebuilding a single route table makes each change noticeably slower. */
const SHARDS_FROM = 1000;

/** `known` holds the findings about the installation. They come with a command for their fix, and are not repeated. */
export function checkService(fleet: FleetStatus, installation: Installation, known: Finding[] = []): Finding[] {
  const logs = `kubectl -n ${installation.systemNamespace} logs -l app=${CONTROLLER_NAME}`;
  const silent = fleet.unreachable.map((why) => error('controller', why, `if it is not your access, see ${logs}`));
  if (fleet.replicas.length === 0) return silent;
  const leader = fleet.replicas.find((replica) => replica.leader);
  return [
    ...silent,
    leader
      ? ok('leader', `${leader.name} writes the statuses`)
      : error('leader', 'no replica that answered holds the Lease, so nothing becomes Ready', `see ${logs}`),
    ...checkWatches(fleet),
    ...checkSync(fleet, installation, logs),
    ...checkGatewayEndpoints(fleet, installation).filter(({ check }) => !known.some((each) => each.check === check)),
    ...fleet.notices.filter((notice) => !known.some((finding) => repeats(notice, finding))).map(noticed),
    ...checkCertificates(fleet),
    ...fleet.identityProviders.flatMap(checkProvider),
    ...checkKIngresses(fleet),
    ...checkDispatchers(fleet),
    ...checkSize(fleet),
  ];
}

function checkWatches({ replicas }: FleetStatus): Finding[] {
  const fix = `let that pod reach the API server; if the error is a 403, restore its rights: ${REAPPLY}`;
  return replicas.flatMap((replica) => {
    const message = describeFailingReplica(replica);
    return message ? [error('watches', message, fix)] : [];
  });
}

function checkGatewayEndpoints({ gateways, readyGatewayPods }: FleetStatus, { gatewayNamespace }: Installation) {
  if (gateways.length === 0 || readyGatewayPods.length > 0) return [];
  const message = `Service "${gatewayNamespace}/${INTERNAL_SERVICE}" leads to no ready gateway, so nothing becomes Ready`;
  const fix = `if the gateway pods are ready, see kubectl -n ${gatewayNamespace} describe service ${INTERNAL_SERVICE}`;
  return [error('internal Service', message, fix)];
}

function checkSync(fleet: FleetStatus, { gatewayNamespace }: Installation, logs: string): Finding[] {
  const { gateways, disconnected, differences } = fleet;
  const align =
    'mend any failing watch or refusal, and let an upgrade finish; otherwise restart the controller, and report it';
  const faults = [
    ...disconnected.map((pod) => {
      const message = `gateway ${pod} takes traffic but is connected to no controller that answered, so its routes may be old`;
      const fix = `allow it port 18000 of the controller, and see kubectl -n ${gatewayNamespace} logs ${pod}`;
      return error('xDS', message, fix);
    }),
    ...gateways.flatMap(rejectionsOf).map((message) => error('xDS', message, `correct what it names; see ${logs}`)),
    ...differences.map((difference) => error('xDS', describeDifference(difference), align)),
  ];
  if (faults.length > 0) return faults;
  return gateways.length > 0
    ? [ok('xDS', `${counted(gateways.length, 'gateway')} connected, nothing refused`)]
    : [error('xDS', 'no gateway is connected', `see kubectl -n ${gatewayNamespace} get pods`)];
}

function repeats({ reason, detail }: ProblemReport, finding: Finding): boolean {
  return reason === 'NoExternalDomain' ? finding.check === 'config-domain' : detail === finding.message;
}

function noticed({ reason, message, detail = message, fix }: ProblemReport): Finding {
  const report = isAdvice({ reason }) ? warning : error;
  return report(checkOf({ reason }), detail, fix || `correct that object, or what ${SETTINGS_NAME} says of it`);
}

function checkCertificates({ certificates }: FleetStatus): Finding[] {
  const problems = certificates.flatMap(certificateProblems);
  if (problems.length > 0) return problems.map((problem) => noticed({ ...problem, message: problem.detail }));
  const expiry = certificates.map(({ notAfter }) => notAfter.slice(0, 10)).sort()[0];
  const message = expiry ? `${certificates.length} in service; the first expires on ${expiry}` : 'none in service';
  return [ok('certificates', message)];
}

function checkSize({ kingresses, routeShards }: FleetStatus): Finding[] {
  if (kingresses < SHARDS_FROM || routeShards > 0) return [];
  const message = `${counted(kingresses, 'KIngress', 'KIngresses')} share one route table, which every change rebuilds`;
  const fix = `set route-shards: "256" in ${SETTINGS_NAME}, which makes changes quick and requests a little dearer`;
  return [warning('route-shards', message, fix)];
}

const CAUSES_SHOWN = 10;

function checkKIngresses({ notReady, mountsNotReady, kingresses }: FleetStatus): Finding[] {
  const findings = findingsOn('KIngresses', byKind(notReady).kingresses);
  if (findings.length === 0) findings.push(ok('KIngresses', `${kingresses} served, with no conflict`));
  return [...findings, ...mountsNotReady.map(mountFinding)];
}

export function checkDispatchers({ notReady }: Pick<FleetStatus, 'notReady'>): Finding[] {
  return findingsOn('Dispatchers', byKind(notReady).dispatchers);
}

function findingsOn(kinds: string, troubles: readonly Trouble[]): Finding[] {
  // One cause, such as a missing gateway, gives one finding.
  const groups = [...groupBy(troubles, ({ message, fix }) => `${message} ${fix}`).values()];
  const findings = groups.slice(0, CAUSES_SHOWN).map((group) => troubleFinding(kinds, group));
  const rest = groups.slice(CAUSES_SHOWN).flatMap((group) => group.map(({ kingress }) => kingress));
  if (rest.length > 0) findings.push(warning(kinds, `also not Ready: ${firstFew(rest)}`, 'run net-portico status'));
  return findings;
}

/** A trouble that comes from a condition has only a message, which then includes the fix. */
function troubleFinding(kinds: string, group: readonly [Trouble, ...Trouble[]]): Finding {
  const { state, reason, message, detail = message, fix } = group[0];
  const ids = group.map(({ kingress }) => kingress);
  if (state === 'pending') {
    const subject = `${firstFew(ids)} ${ids.length === 1 ? 'is' : 'are'}`;
    return warning(kinds, `${subject} not Ready yet: ${detail}`, fix ?? 'if it stays so, run net-portico status');
  }
  const check =
    kinds === 'KIngresses' && ['RouteConflict', 'CertificateConflict'].includes(reason) ? 'conflicts' : kinds;
  return error(check, `${firstFew(ids)}: ${detail}`, fix ?? 'correct what this names');
}

function mountFinding({ kingresses, reason, message }: MountWait): Finding {
  const subject = `${counted(kingresses.length, 'KIngress', 'KIngresses')} (${firstFew(kingresses)})`;
  const fix = 'if it stays so, see the findings on certificates and xDS';
  return warning('mounts', `MountsReady is not True for ${subject}: ${reason}: ${message}`, fix);
}

const URIS_SHOWN = 20;

/** What is wrong with a provider comes as a notice, like any fault of the settings. */
function checkProvider({ name, issuer, keys, failing, redirectUris }: ProviderReport): Finding[] {
  const check = 'identity providers';
  const answer =
    keys > 0
      ? ok(check, `${name}: ${issuer} answers, with ${counted(keys, 'key')}`)
      : warning(check, `${name}: ${issuer} has not answered yet`, 'run doctor again in a moment');
  const findings = failing ? [] : [answer];
  if (!redirectUris) return findings;
  const more = redirectUris.length > URIS_SHOWN ? ', which net-portico status -o json lists' : '';
  return [...findings, ok(check, `${name}: register as redirect URIs: ${firstFew(redirectUris, URIS_SHOWN)}${more}`)];
}
