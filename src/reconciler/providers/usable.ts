import type { Inputs } from '../../inputs/inputs.ts';
import type { Provider } from '../../model/provider.ts';
import { credentialsOf } from './credentials.ts';

/** Joins each provider whose keys are known with its record and its Secrets. */
export function usableProviders(inputs: Inputs, previous: readonly Provider[]): Provider[] {
  return inputs.settings['identity-providers'].flatMap((provider) => {
    const earlier = previous.find(({ name, issuer }) => name === provider.name && issuer === provider.issuer);
    // The Secrets are read even without a record, so that they are loaded by the time that it comes.
    const credentials = credentialsOf(provider, inputs, earlier);
    const discovery = inputs.providerRecord(provider)?.discovery;
    return discovery ? { ...provider, discovery, credentials } : [];
  });
}
