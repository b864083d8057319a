import type { GatewayConfig } from '../envoy/config.ts';
import { routeOptions } from '../envoy/features/features.ts';
import { routeName } from '../envoy/route-name.ts';
import { defaultSecretOf, portsOf, settingsOn, sideOf } from '../envoy/sides.ts';
import type { Inputs } from '../inputs/inputs.ts';
import type { ServedRule } from '../table/verdict.ts';
import type { CertificateProof, RouteProof } from './probe.ts';

export function routeProofs(served: readonly ServedRule[], { settings }: GatewayConfig): RouteProof[] {
  const { attributed } = routeOptions(settings);
  return served.map(({ host, rule }) => ({
    host,
    rule,
    side: sideOf(host, rule.match.visibility, settings),
    stamp: routeName(rule, attributed),
  }));
}

/** One proof for each host and listener that has a certificate. */
export function certificateProofs(served: readonly ServedRule[], config: GatewayConfig, inputs: Inputs) {
  const { ports, settings } = config;
  const proofs = new Map<string, CertificateProof>();
  for (const { host, rule, secret: chosen } of served) {
    const side = sideOf(host, rule.match.visibility, settings);
    const secret = chosen ?? defaultSecretOf(side, config);
    const fingerprint256 = secret && inputs.secret(secret).pair?.fingerprint256;
    // An address, or no host at all, cannot be asked for by SNI.
    if (!secret || !fingerprint256 || !/[a-z]/.test(host)) continue;
    const port = portsOf(side, ports).https;
    const proxyProtocol = settingsOn(side, settings)['enable-proxy-protocol'];
    proofs.set(`${host}:${port}`, { host, port, proxyProtocol, secret, fingerprint256 });
  }
  return [...proofs.values()];
}
