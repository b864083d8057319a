// What Events, `status` and `doctor` say of the identity providers.

import { SESSION_KEY_NAME } from '../../../api/names.ts';
import type { ProviderReport } from '../../../diagnostics/reports.ts';
import type { Inputs } from '../../../inputs/inputs.ts';
import { allOf } from '../../../model/policy.ts';
import { ANY_HOST, isPublic } from '../../../model/rule.ts';
import type { View } from '../../../reconciler/view.ts';
import type { IdentityProvider } from '../identity-providers.ts';
import { CALLBACK_PATH } from '../sign-in/protocol.ts';
import { exists, originOf, ownSecret, SESSION_KEY_LENGTH } from './provider.ts';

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
  const { discovery, problem, refusesClient } = inputs.providerRecord(provider) ?? {};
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
  if (refusesClient) {
    const fix = `compare its client-id, and the client-secret in Secret "${provider.clientSecret}", with the provider's`;
    yield { detail: 'it does not accept the client-id and the client secret', fix, meanwhile };
  }
  const session = ownSecret(SESSION_KEY_NAME, inputs);
  if (exists(session) && !session.credentials?.sessionKey) {
    const detail = `Secret "${SESSION_KEY_NAME}" has no session-key of ${SESSION_KEY_LENGTH} characters or more`;
    yield { detail, fix: 'delete it, and a new one is made', meanwhile };
  }
}

/** This stands for the hosts that no policy has named yet. */
const SOME_HOST = 'HOST';

export function providerReports(view: View): ProviderReport[] {
  const callbackOn = (host: string) => originOf(host, view.inputs) + CALLBACK_PATH;
  return view.inputs.settings['identity-providers'].map((provider) => {
    const { name, issuer, clientSecret } = provider;
    const { discovery, problem } = view.inputs.providerRecord(provider) ?? {};
    const redirectUris = clientSecret ? signInHosts(name, view).map(callbackOn) : undefined;
    return { name, issuer, keys: discovery?.keys.length ?? 0, failing: problem !== undefined, redirectUris };
  });
}

/** The shared hosts come first, as any of their mounts may come to name the provider. */
function signInHosts(name: string, { inputs, table }: View): string[] {
  const { 'sign-in-host': signInHost, 'shared-hosts': sharedHosts } = inputs.settings;
  const shared = signInHost ? [signInHost] : sharedHosts.map(({ host }) => host);
  // A sign-in is not handed on to a host that only a rule without hosts serves.
  const needsOwn = ({ name }: { name: string }) => !signInHost || name === ANY_HOST;
  const others = [...table.hosts().values()]
    .filter(needsOwn)
    .filter((host) =>
      [...host.sections()]
        .flatMap(({ rules }) => rules.filter(isPublic))
        .some((rule) => allOf(rule, 'authentication').some(({ provider }) => provider === name)),
    );
  const hosts = new Set([...shared, ...others.map((host) => (host.name === ANY_HOST ? SOME_HOST : host.name)).sort()]);
  return hosts.size > 0 ? [...hosts] : [SOME_HOST];
}
