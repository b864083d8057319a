// What is asked of a gateway, and what counts as proof.
import type { IncomingHttpHeaders, OutgoingHttpHeaders } from 'node:http2';
import {
  CONNECTION_HEADER,
  DETAILS_STAMP_HEADER,
  LISTENER_HEADER,
  PROBE_HASH_HEADER,
  RULE_STAMP_HEADER,
} from '../envoy/headers.ts';
import { rejectionIn, routeName } from '../envoy/route-name.ts';
import { ANY_HOST, isChallenge, type Rule } from '../routing/rule.ts';

export interface Gateway {
  readonly pod: string;
  readonly address: string;
}

export interface RouteProof {
  readonly host: string;
  readonly rule: Rule;
}

export interface CertificateProof {
  readonly host: string;
  readonly port: number;
  readonly secret: string;
  readonly fingerprint256: string;
}

export type Proof = RouteProof | CertificateProof;

export interface Failure {
  /** `stale`: the gateway lacks the configuration. `failed`: it, or the backend, does not answer as it should. */
  readonly kind: 'stale' | 'failed' | 'rejected';
  readonly answer: string;
}

/** No rule can name it, so only a rule without hosts answers. */
const UNCLAIMED_HOST = 'any_host.portico.invalid';

export function proofKey(proof: Proof): string {
  return `${proof.host} ${'rule' in proof ? proof.rule.fingerprint : `${proof.port} ${proof.fingerprint256}`}`;
}

export function describeProof(proof: Proof): string {
  return 'rule' in proof ? proof.host + proof.rule.path : `the certificate of ${proof.host}`;
}

export function probeRequest({ host, rule }: RouteProof, last: boolean): OutgoingHttpHeaders {
  // Otherwise a gateway would hold an idle connection to every revision for an hour.
  const hangUp = last && rule.splits.every(({ backend }) => !backend?.http2);
  return {
    ':authority': host === ANY_HOST ? UNCLAIMED_HOST : host,
    ':path': rule.path,
    'user-agent': 'Knative-Ingress-Probe',
    'k-network-probe': 'probe',
    [PROBE_HASH_HEADER]: 'override',
    // Node writes a header's characters as single bytes.
    ...Object.fromEntries(rule.headers.map(([name, value]) => [name, Buffer.from(value).toString('latin1')])),
    ...(hangUp && { [CONNECTION_HEADER]: 'close' }),
    [LISTENER_HEADER]: rule.visibility === 'ClusterLocal' ? 'local' : 'external',
  };
}

export function judge({ rule }: RouteProof, response: IncomingHttpHeaders): Failure | undefined {
  const status = response[':status'];
  const stamp = String(response[RULE_STAMP_HEADER] ?? '');
  if (stamp !== routeName(rule)) {
    const rejection = rejectionIn(stamp, rule.probeHash);
    if (rejection !== undefined) return { kind: 'rejected', answer: rejection };
    const source = !stamp.includes('#')
      ? 'no rule'
      : stamp.startsWith(`${rule.owner}/`)
        ? 'an older rule'
        : 'another rule';
    return { kind: 'stale', answer: `${status} from ${source}` };
  }
  // The solver may start only once the challenge is routed.
  if (isChallenge(rule)) return undefined;
  const details = response[DETAILS_STAMP_HEADER];
  if (details !== 'via_upstream') return { kind: 'failed', answer: `${status} from the gateway itself (${details})` };
  const hash = response[PROBE_HASH_HEADER];
  if (hash === undefined || hash === rule.probeHash) return undefined;
  return { kind: 'failed', answer: `${status} from the backend, with another hash` };
}
