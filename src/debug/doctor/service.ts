// Checks on what the controllers say of the service that they give.
import { CONTROLLER_NAME, type Installation, SETTINGS_NAME } from '../../objects/names.ts';
import type { FleetStatus } from '../fleet.ts';
import { certificateFaults, counted, firstFew, isAdvice, rejectionsOf } from '../wording.ts';
import { error, type Finding, ok, warning } from './finding.ts';

/** From here on, rebuilding one route table makes each change noticeably slower. */
const SHARDS_FROM = 1000;
const TROUBLES_SHOWN = 10;

export function checkService(fleet: FleetStatus, installation: Installation): Finding[] {
  const logs = `kubectl -n ${installation.systemNamespace} logs -l app=${CONTROLLER_NAME}`;
  const silent = fleet.unreachable.map((message) =>
    error('controller', message, `if it is not your access, see ${logs}`),
  );
  if (fleet.replicas.length === 0) return silent;
  const leader = fleet.replicas.find((replica) => replica.leader);
  return [
    ...silent,
    leader
      ? ok('leader', `${leader.name} writes the statuses`)
      : error('leader', 'no replica that answered holds the Lease, so nothing becomes Ready', `see ${logs}`),
    ...checkSync(fleet, installation, logs),
    ...fleet.notices.map(noticed),
    ...checkCertificates(fleet),
    ...checkKIngresses(fleet),
    ...checkSize(fleet),
  ];
}

function checkSync({ gateways, disconnected }: FleetStatus, { gatewayNamespace }: Installation, logs: string) {
  const faults = [
    ...disconnected.map((pod) =>
      error(
        'xDS',
        `gateway ${pod} takes traffic but is connected to no controller that answered, so its routes may be old`,
        `allow it port 18000 of the controller, and see kubectl -n ${gatewayNamespace} logs ${pod}`,
      ),
    ),
    ...gateways.flatMap(rejectionsOf).map((message) => error('xDS', message, `correct what it names; see ${logs}`)),
  ];
  if (faults.length > 0) return faults;
  return gateways.length > 0
    ? [ok('xDS', `${counted(gateways.length, 'gateway')} connected, nothing refused`)]
    : [error('xDS', 'no gateway is connected', `see kubectl -n ${gatewayNamespace} get pods`)];
}

/** A notice ends in its fix, if it knows one. */
function noticed({ reason, message }: FleetStatus['notices'][number]): Finding {
  const cut = message.indexOf('; ');
  const check = /Certificate|Renewal|Wildcard/.test(reason) ? 'certificates' : 'settings';
  const report = isAdvice({ reason }) ? warning : error;
  if (cut < 0) return report(check, message, `correct that object, or what ${SETTINGS_NAME} says of it`);
  return report(check, message.slice(0, cut), message.slice(cut + 2));
}

function checkCertificates({ certificates }: FleetStatus): Finding[] {
  const faults = certificates
    .flatMap(certificateFaults)
    .map(({ fatal, message, fix }) => (fatal ? error : warning)('certificates', message, fix));
  if (faults.length > 0) return faults;
  const expiry = certificates.map(({ notAfter }) => notAfter.slice(0, 10)).sort()[0];
  return [
    ok(
      'certificates',
      expiry ? `${certificates.length} in service; the first expires on ${expiry}` : 'none in service',
    ),
  ];
}

function checkKIngresses({ notReady, kingresses }: FleetStatus): Finding[] {
  const findings = notReady.slice(0, TROUBLES_SHOWN).map(({ kingress, state, reason, message }) => {
    const [first = ''] = message.split('\n');
    if (state === 'pending') {
      return warning(
        'KIngresses',
        `${kingress} is not Ready yet: ${first}`,
        "if it stays so, check its backend's pods",
      );
    }
    const cut = first.lastIndexOf('; ');
    const check = reason.endsWith('Conflict') ? 'conflicts' : 'KIngresses';
    return cut < 0
      ? error(check, `${kingress}: ${first}`, 'correct the KIngress')
      : error(check, `${kingress}: ${first.slice(0, cut)}`, first.slice(cut + 2));
  });
  const rest = notReady.slice(TROUBLES_SHOWN).map(({ kingress }) => kingress);
  if (rest.length > 0)
    findings.push(warning('KIngresses', `also not Ready: ${firstFew(rest)}`, 'run net-portico status'));
  return findings.length > 0 ? findings : [ok('KIngresses', `${kingresses} served, with no conflict`)];
}

function checkSize({ kingresses, routeShards }: FleetStatus): Finding[] {
  if (kingresses < SHARDS_FROM || routeShards > 0) return [];
  const message = `${counted(kingresses, 'KIngress', 'KIngresses')} share one route table, which every change rebuilds`;
  const fix = `set route-shards: "256" in ${SETTINGS_NAME}, which makes changes quick and requests a little dearer`;
  return [warning('route-shards', message, fix)];
}
