// The secrets of sign-in: each provider's client secret, and the key that sessions are signed and encrypted with.
import { createHmac, randomBytes } from 'node:crypto';
import type { Credentials, Inputs, SecretState } from '../../inputs/inputs.ts';
import type { Provider } from '../../model/provider.ts';
import { SESSION_KEY_NAME } from '../../objects/names.ts';
import { PrivateKey } from '../../pki/key-pair.ts';
import type { IdentityProvider } from '../../settings/identity-providers.ts';
import type { Api } from '../../status/api.ts';
import type { JobOptions } from '../../status/job.ts';

export const SESSION_KEY_LENGTH = 32;

export function ownSecret(name: string, inputs: Inputs): SecretState {
  return inputs.secret(`${inputs.installation.systemNamespace}/${name}`);
}

/** A Secret that exists has a list of CAs, if only an empty one. */
export function exists({ authorities }: SecretState): boolean {
  return authorities !== undefined;
}

/** A value that was read from a file often ends in a newline, which is no part of it. */
export function credentialsIn(data: Readonly<Record<string, string>>, version: string): Credentials | undefined {
  const read = (key: string, minLength: number) => {
    const value = data[key]?.trim() ?? '';
    return value.length >= minLength ? new PrivateKey(value) : undefined;
  };
  const [clientSecret, sessionKey] = [read('client-secret', 1), read('session-key', SESSION_KEY_LENGTH)];
  return clientSecret || sessionKey ? { clientSecret, sessionKey, version } : undefined;
}

/** While a Secret is still being read, the `earlier` credentials serve. */
export function credentialsOf(provider: IdentityProvider, inputs: Inputs, earlier: Provider | undefined) {
  if (!provider.clientSecret) return undefined;
  const client = ownSecret(provider.clientSecret, inputs);
  const session = ownSecret(SESSION_KEY_NAME, inputs);
  if (client.pending || session.pending) return earlier?.credentials;
  const clientSecret = client.credentials?.clientSecret;
  const sharedKey = session.credentials?.sessionKey;
  if (!clientSecret || !sharedKey) return undefined;
  // Each provider has a key of its own, so that a session is worth nothing under another provider's cookie names.
  const purpose = JSON.stringify([provider.name, provider.issuer, provider.clientId]);
  const sessionKey = new PrivateKey(createHmac('sha256', sharedKey.reveal()).update(purpose).digest('base64url'));
  return { clientSecret, sessionKey };
}

/** The key is made once. Deleting its Secret ends every session, and a new one is made. */
export function makingSessionKey(view: { readonly inputs: Inputs; readonly leading: boolean }, api: Api): JobOptions {
  const { inputs } = view;
  const plan = () => {
    if (!inputs.settings['identity-providers'].some(({ clientSecret }) => clientSecret) || !view.leading) return;
    const secret = ownSecret(SESSION_KEY_NAME, inputs);
    if (secret.pending || exists(secret)) return;
    const metadata = { namespace: inputs.installation.systemNamespace, name: SESSION_KEY_NAME };
    const data = { 'session-key': btoa(randomBytes(SESSION_KEY_LENGTH).toString('base64url')) };
    return () => api.save({ apiVersion: 'v1', kind: 'Secret', metadata, data });
  };
  return { purpose: 'make the session key', delayMs: 0, plan };
}
