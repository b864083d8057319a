// Whom a policy's `authentication` admits. That also depends on its provider, and on the Service's other policies.

import type { Policy } from '../../model/policy.ts';
import type { Settings } from '../../settings/settings.ts';
import type { IdentityProvider } from './identity-providers.ts';
import { type AllowEntry, type Authentication, hashedAllow } from './schema.ts';

/** An `allow` that holds for a policy, although it is written in another place. */
interface InheritedAllow {
  readonly origin: string;
  readonly allow: readonly AllowEntry[];
}

export interface Admission {
  /** The audiences of the bearer tokens that are taken. */
  readonly audiences: readonly string[];
  /** The audiences that the Service's own policy writes. The application receives no token that has none of them. */
  readonly ownAudiences: readonly string[];
  /** A user must pass this, each of `enforcedAllows`, and the policy's own `allow`. An empty one admits all. */
  readonly providerAllow: readonly AllowEntry[];
  /** These serve for a policy that has no `allow`, also on paths and listeners where their own policies do not hold. */
  readonly enforcedAllows: readonly InheritedAllow[];
  readonly trustEmail: boolean;
}

/** `policies` are all those of one Service, whether or not they hold for pods. */
export function resolveAuthentication(policies: readonly Policy[], providers: readonly IdentityProvider[]): Policy[] {
  const own = policies.find(({ enforced }) => !enforced)?.authentication;
  return policies.map((policy) => {
    const { authentication } = policy;
    if (!authentication) return policy;
    const provider = providers.find(({ name }) => name === authentication.provider);
    // An audience means nothing at another issuer, where some unrelated application may have the same one.
    const hasSameIssuer = providersOfIssuer(authentication.provider, providers).some(
      ({ name }) => name === own?.provider,
    );
    const ownAudiences = own && hasSameIssuer ? own.audiences : [];
    const defaultAudiences = new Set([...(provider?.clientId ? [provider.clientId] : []), ...ownAudiences]);
    const admission = {
      audiences: authentication.audiences.length > 0 ? authentication.audiences : [...defaultAudiences],
      ownAudiences,
      providerAllow: provider?.allow ?? [],
      enforcedAllows: authentication.allow.length > 0 ? [] : enforcedAllowsFor(authentication, policies),
      trustEmail: provider?.trustEmail ?? false,
    };
    return { ...policy, admission };
  });
}

function enforcedAllowsFor({ provider }: Authentication, policies: readonly Policy[]): InheritedAllow[] {
  return policies.flatMap(({ enforced, origin, authentication }) =>
    enforced && authentication?.provider === provider && authentication.allow.length > 0
      ? { origin, allow: authentication.allow }
      : [],
  );
}

/** The named provider, and the other entries with its issuer. They all take the same tokens. */
function providersOfIssuer(name: string, providers: readonly IdentityProvider[]): IdentityProvider[] {
  const issuer = providers.find((provider) => provider.name === name)?.issuer;
  return providers.filter((provider) => provider.issuer === issuer);
}

/**
 * The audiences of a provider's tokens that open many Services, in whichever namespace. No application receives a token
 * that has one of them, even if its own policy lists it.
 */
export function sharedAudiencesOf(provider: string, settings: Settings): string[] {
  return providersOfIssuer(provider, settings['identity-providers']).flatMap(({ name, clientId }) => [
    ...(clientId ? [clientId] : []),
    ...settings['enforced-policies'].flatMap(({ spec: { authentication } }) =>
      authentication?.provider === name ? authentication.audiences : [],
    ),
  ]);
}

/** What a probe has to prove of a policy's provider. It is undefined for a provider that sets none of it. */
export function hashedProviderOf({ admission }: Policy) {
  if (!admission || (admission.providerAllow.length === 0 && !admission.trustEmail)) return undefined;
  return { allow: hashedAllow(admission.providerAllow), trustEmail: admission.trustEmail };
}
