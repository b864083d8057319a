import { SESSION_KEY_NAME } from '../../../api/names.ts';
import type { Inputs } from '../../../inputs/inputs.ts';
import type { IdentityProvider } from '../identity-providers.ts';
import { exists, ownSecret, SESSION_KEY_LENGTH } from './provider.ts';

/** What keeps each identity provider from working in full. */
export function providerNotices(inputs: Inputs) {
  return inputs.settings['identity-providers'].flatMap((provider) =>
    [...troublesWith(provider, inputs)].map(({ detail, ...rest }) => ({
      reason: 'IdentityProviderFailed',
      detail: `identity-providers: ${provider.name}: ${detail}`,
      ...rest,
    })),
  );
}

function* troublesWith(provider: IdentityProvider, inputs: Inputs) {
  const { discovery, problem } = inputs.providerRecord(provider) ?? {};
  if (problem) {
    const meanwhile = discovery ? 'Its last keys stay in use.' : 'The Services that name it answer 503.';
    yield { detail: problem, fix: 'check its issuer and ca-secret, and that the controller can reach it', meanwhile };
  }
  if (!provider.clientSecret) return;
  const meanwhile = 'Browsers cannot sign in.';
  if (discovery && !discovery.signIn) {
    yield { detail: 'it has no authorization_endpoint or token_endpoint', fix: 'remove its client-secret', meanwhile };
  }
  const client = ownSecret(provider.clientSecret, inputs);
  if (!client.pending && !client.credentials?.clientSecret) {
    const detail = `Secret "${inputs.installation.systemNamespace}/${provider.clientSecret}" has no client-secret`;
    yield { detail, fix: 'create it with that key', meanwhile };
  }
  const session = ownSecret(SESSION_KEY_NAME, inputs);
  if (exists(session) && !session.credentials?.sessionKey) {
    const detail = `Secret "${SESSION_KEY_NAME}" has no session-key of ${SESSION_KEY_LENGTH} characters or more`;
    yield { detail, fix: 'delete it, and a new one is made', meanwhile };
  }
}
