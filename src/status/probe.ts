// What is asked of a gateway, and what counts as proof.

import type { IncomingHttpHeaders, OutgoingHttpHeaders } from 'node:http2';
import {
  defaultSecretOf,
  type GatewayConfig,
  type ListenerGroup,
  listenerGroupOf,
  portsOf,
  settingsOn,
} from '../envoy/config.ts';
import {
  CONNECTION_HEADER,
  DETAILS_STAMP_HEADER,
  LISTENER_HEADER,
  PROBE_HASH_HEADER,
  RULE_STAMP_HEADER,
} from '../envoy/headers.ts';
import type { Inputs } from '../inputs/inputs.ts';
import { ANY_HOST, backendsOf, isChallenge, lacksBackend, type Rule, splitsOf } from '../model/rule.ts';
import type { ServedRule } from '../table/verdict.ts';
import { routeOptions } from '../translator/features.ts';
import { routeName } from '../translator/route-name.ts';

export interface Gateway {
  readonly pod: string;
  readonly address: string;
}

export interface RouteProof {
  readonly host: string;
  readonly rule: Rule;
  readonly group: ListenerGroup;
  /** The name of the rule's route, which the gateway stamps on its answer. */
  readonly stamp: string;
  /** Whether the stamp alone is proof, whatever the backend answers. */
  readonly stampSuffices?: true;
}

export interface CertificateProof {
  readonly host: string;
  readonly port: number;
  /** Whether that port takes a PROXY protocol header. */
  readonly proxyProtocol: boolean;
  readonly secret: string;
  readonly fingerprint256: string;
}

export type Proof = RouteProof | CertificateProof;

export interface Failure {
  /** `stale`: the gateway lacks the configuration. `failed`: it, or the backend, does not answer as it should. */
  readonly kind: 'stale' | 'failed';
  readonly answer: string;
}

/** No rule can name this host, so only a rule without hosts answers. */
const UNCLAIMED_HOST = 'any_host.portico.invalid';

export function proofKey(proof: Proof): string {
  const what =
    'rule' in proof ? `${proof.group} ${proof.stamp}` : `${proof.port} ${proof.proxyProtocol} ${proof.fingerprint256}`;
  return `${proof.host} ${what}`;
}

export function describeProof(proof: Proof): string {
  return 'rule' in proof ? proof.host + proof.rule.match.path : `the certificate of ${proof.host}`;
}

export function probeRequest({ host, rule, group }: RouteProof, last: boolean): OutgoingHttpHeaders {
  // Without hanging up, a gateway would hold an idle connection to every revision for an hour.
  const hangUp = last && !backendsOf([rule]).some(({ http2 }) => http2);
  return {
    ':authority': host === ANY_HOST ? UNCLAIMED_HOST : host,
    ':path': rule.match.path,
    'user-agent': 'Knative-Ingress-Probe',
    'k-network-probe': 'probe',
    [PROBE_HASH_HEADER]: 'override',
    // Node writes a header's characters as single bytes.
    ...Object.fromEntries(rule.match.headers.map(([name, value]) => [name, Buffer.from(value).toString('latin1')])),
    ...(hangUp && { [CONNECTION_HEADER]: 'close' }),
    [LISTENER_HEADER]: group,
  };
}

export function judge(
  { rule, stamp: expected, stampSuffices }: RouteProof,
  response: IncomingHttpHeaders,
): Failure | undefined {
  const status = response[':status'];
  const stamp = String(response[RULE_STAMP_HEADER] ?? '');
  if (stamp !== expected) return { kind: 'stale', answer: `${status} from ${describeStamp(stamp, rule)}` };
  if (stampSuffices) return undefined;
  // The solver may start only once the challenge is routed.
  if (isChallenge(rule.match)) return undefined;
  // A Dispatcher reports its own missing targets, so that one path does not keep a DomainMapping from being Ready.
  if (rule.dispatched && lacksBackend(rule)) return undefined;
  const details = response[DETAILS_STAMP_HEADER];
  if (details !== 'via_upstream') return { kind: 'failed', answer: `${status} from the gateway itself (${details})` };
  const hash = response[PROBE_HASH_HEADER];
  if (hash === undefined || hash === rule.probeHash) return undefined;
  return { kind: 'failed', answer: `${status} from the backend, with another hash` };
}

function describeStamp(stamp: string, expected: Rule): string {
  if (!stamp.includes('#')) return 'no rule';
  return stamp.startsWith(`${expected.owner}/`) ? 'an older rule' : 'another rule';
}

export function routeProofs(served: readonly ServedRule[], { settings }: GatewayConfig): RouteProof[] {
  const { attributed } = routeOptions(settings);
  return served.map(({ host, rule }) => ({
    host,
    rule,
    group: listenerGroupOf(host, rule.match.visibility, settings),
    stamp: routeName(rule, attributed),
  }));
}

/** One proof for each host and listener that has a certificate. */
export function certificateProofs(served: readonly ServedRule[], config: GatewayConfig, inputs: Inputs) {
  const { ports, settings } = config;
  const proofs = new Map<string, CertificateProof>();
  for (const { host, rule, secret: chosen } of served) {
    const group = listenerGroupOf(host, rule.match.visibility, settings);
    const secret = chosen ?? defaultSecretOf(group, config);
    const fingerprint256 = secret && inputs.secret(secret).pair?.fingerprint256;
    // An address, or no host at all, cannot be asked for by SNI.
    if (!secret || !fingerprint256 || !/[a-z]/.test(host)) continue;
    const port = portsOf(group, ports).https;
    const proxyProtocol = settingsOn(group, settings)['enable-proxy-protocol'];
    proofs.set(`${host}:${port}`, { host, port, proxyProtocol, secret, fingerprint256 });
  }
  return [...proofs.values()];
}

/** A probe takes only one of a rule's splits, so it cannot show that the others have endpoints. */
export function idleSplit(served: readonly ServedRule[], { endpoints }: Inputs): string | undefined {
  for (const rule of new Set(served.map((each) => each.rule))) {
    if (splitsOf(rule).length < 2 || isChallenge(rule.match)) continue;
    const service = endpoints.firstWithout(backendsOf([rule]));
    if (service) return `${rule.field}: Service "${service}" has no endpoints, so its share of the requests gets 503`;
  }
  return undefined;
}
