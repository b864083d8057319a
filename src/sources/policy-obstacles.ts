// A policy that reads well may still need something that the installation lacks.
import type { Inputs } from '../inputs/inputs.ts';
import type { PolicySpec } from '../settings/policy/spec.ts';

/**
 * Why a policy cannot be enforced at present, as `FIELD: what is wrong; what to do`. This closes its Services, and shows
 * in their statuses and in the policy's own.
 */
export function obstacleTo({ authentication }: PolicySpec, inputs: Inputs): string | undefined {
  if (!authentication) return undefined;
  const providers = inputs.settings['identity-providers'];
  const provider = providers.find(({ name }) => name === authentication.provider);
  const named = `identity provider "${authentication.provider}"`;
  if (!provider) {
    const choice = providers.length > 0 ? `name one of ${providers.map(({ name }) => name).join(', ')}, or ` : '';
    return `authentication.provider: there is no ${named}; ${choice}have the operator add it to identity-providers`;
  }
  if (authentication.audiences.length === 0 && !provider.clientId) {
    return `authentication.audiences: the ${named} has no client-id to stand in for them; list the tokens' audiences`;
  }
  const { discovery, problem } = inputs.providerRecord(provider) ?? {};
  if (discovery) return undefined;
  const why = problem ? `${problem}; have the operator mend that` : 'it is being asked; wait a moment';
  return `authentication.provider: the keys of the ${named} are not known yet, as ${why}`;
}
