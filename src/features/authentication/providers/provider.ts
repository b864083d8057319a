// What is known of an identity provider besides its settings.
import type { Credentials, Inputs, SecretState } from '../../../inputs/inputs.ts';
import { PrivateKey } from '../../../pki/key-pair.ts';
import type { IdentityProvider } from '../identity-providers.ts';
import { CONFIG_KEY } from '../sign-in/config.ts';
import type { Discovery } from './record.ts';

/** An identity provider whose keys are known. */
export interface Provider extends IdentityProvider {
  readonly discovery: Discovery;
  /** Browsers can sign in only while it offers that, and its client secret is there. */
  readonly signsIn: boolean;
}

/** Joins each provider whose keys are known with its record. While a Secret is still being read, `previous` holds. */
export function usableProviders(inputs: Inputs, previous: readonly Provider[]): Provider[] {
  return inputs.settings['identity-providers'].flatMap((provider) => {
    // The Secret is read even without a record, so that it is loaded by the time that the record comes.
    const { pending, credentials }: SecretState = provider.clientSecret ? ownSecret(provider.clientSecret, inputs) : {};
    const discovery = inputs.providerRecord(provider)?.discovery;
    const signedIn = previous.some(({ name, signsIn }) => name === provider.name && signsIn);
    const hasSecret = pending ? signedIn : credentials?.clientSecret !== undefined;
    return discovery ? { ...provider, discovery, signsIn: hasSecret && discovery.signIn !== undefined } : [];
  });
}

/** The origin by which browsers reach a host, and which is therefore that of its redirect URI. */
export function originOf(host: string, inputs: Inputs): string {
  return inputs.sharedHost(host)?.url ?? `https://${host}`;
}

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
  const read = (key: string, minLength = 1) => {
    const value = data[key]?.trim() ?? '';
    return value.length >= minLength ? new PrivateKey(value) : undefined;
  };
  const sessionKey = read('session-key', SESSION_KEY_LENGTH);
  const values = { clientSecret: read('client-secret'), sessionKey, signInConfig: read(CONFIG_KEY) };
  return Object.values(values).some(Boolean) ? { ...values, version } : undefined;
}
