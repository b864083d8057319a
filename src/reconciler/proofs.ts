import type { GatewayConfig } from '../envoy/translator.ts';
import type { Proof } from '../readiness/probe.ts';
import type { Verdict } from '../routing/verdict.ts';
import type { SecretStore } from './secret-store.ts';

/** Each rule that a KIngress has in the table, and the certificate of each of its hosts that has one. */
export function proofsOf({ served }: Verdict, { ports, defaultSecrets }: GatewayConfig, secrets: SecretStore): Proof[] {
  const certificates = new Map<string, Proof>();
  for (const { host, rule, secret: chosen } of served) {
    const local = rule.visibility === 'ClusterLocal';
    const secret = chosen ?? defaultSecrets[local ? 'local' : 'external'];
    const fingerprint256 = secret && secrets.peek(secret)?.pair?.fingerprint256;
    // An address, or no host at all, cannot be asked for by SNI.
    if (!secret || !fingerprint256 || !/[a-z]/.test(host)) continue;
    const port = local ? ports.localHttps : ports.https;
    certificates.set(`${host}:${port}`, { host, port, secret, fingerprint256 });
  }
  return [...served.map(({ host, rule }) => ({ host, rule })), ...certificates.values()];
}
