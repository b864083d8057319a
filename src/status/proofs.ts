import type { GatewayConfig } from '../envoy/config.ts';
import { routeOptions } from '../envoy/features/features.ts';
import { routeName } from '../envoy/route-name.ts';
import type { Inputs } from '../inputs/inputs.ts';
import { isPublic } from '../model/rules.ts';
import type { ServedRule } from '../table/verdict.ts';
import type { CertificateProof, RouteProof } from './probe.ts';

export function routeProofs(served: readonly ServedRule[], { settings }: GatewayConfig): RouteProof[] {
  const { attributed } = routeOptions(settings);
  return served.map(({ host, rule }) => ({ host, rule, stamp: routeName(rule, attributed) }));
}

/** One proof for each host and listener that has a certificate. */
export function certificateProofs(served: readonly ServedRule[], config: GatewayConfig, inputs: Inputs) {
  const { ports, defaultSecrets } = config;
  const proofs = new Map<string, CertificateProof>();
  for (const { host, rule, secret: chosen } of served) {
    const secret = chosen ?? (isPublic(rule) ? defaultSecrets.external : defaultSecrets.local);
    const fingerprint256 = secret && inputs.secret(secret).pair?.fingerprint256;
    // An address, or no host at all, cannot be asked for by SNI.
    if (!secret || !fingerprint256 || !/[a-z]/.test(host)) continue;
    const port = isPublic(rule) ? ports.https : ports.localHttps;
    proofs.set(`${host}:${port}`, { host, port, secret, fingerprint256 });
  }
  return [...proofs.values()];
}
