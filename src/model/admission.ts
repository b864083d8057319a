// Whom a policy's `authentication` admits. That also depends on its provider, and on the Service's other policies.
import type { IdentityProvider } from '../settings/identity-providers.ts';
import type { Policy } from './policy.ts';

export interface Admission {
  /** The audiences of the bearer tokens that are taken. */
  readonly audiences: readonly string[];
}

/** `policies` are all those of one Service, whether or not they hold for pods. */
export function resolveAuthentication(policies: readonly Policy[], providers: readonly IdentityProvider[]): Policy[] {
  return policies.map((policy) => {
    const { authentication } = policy;
    if (!authentication) return policy;
    const { clientId } = providers.find(({ name }) => name === authentication.provider) ?? {};
    const audiences = authentication.audiences.length > 0 || !clientId ? authentication.audiences : [clientId];
    return { ...policy, admission: { audiences } };
  });
}
