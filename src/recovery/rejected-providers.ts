// An identity provider whose keys a gateway has refused is left out of the configuration, so that the keys of the
// others go on changing. None of its tokens is accepted until its record or its settings change.
import { hash } from 'node:crypto';
import type { Provider } from '../features/authentication/providers/provider.ts';
import type { Inputs } from '../inputs/inputs.ts';

/** The version under which the rejection of a provider is recorded. */
export function providerVersion(provider: Provider): string {
  return hash('sha256', JSON.stringify(provider), 'base64url').slice(0, 16);
}

export function withoutRejected(providers: readonly Provider[], inputs: Inputs): Provider[] {
  return providers.filter((each) => inputs.rejection(`provider ${each.name}`)?.version !== providerVersion(each));
}
