// What is known of an identity provider besides its settings.

import { createHmac, randomBytes } from 'node:crypto';
import { z } from 'zod';
import { SESSION_KEY_NAME } from '../../../api/names.ts';
import type { Credentials, Inputs, SecretState } from '../../../inputs/inputs.ts';
import { PrivateKey } from '../../../pki/key-pair.ts';
import type { Api, JobOptions } from '../../../status/job.ts';
import type { IdentityProvider } from '../identity-providers.ts';

/** The gateway answers these two paths itself, on every host where a browser can sign in. */
export const CALLBACK_PATH = '/.portico/callback';
export const LOGOUT_PATH = '/.portico/logout';

const discoverySchema = z.object({
  /** The `iss` of its tokens. */
  tokenIssuer: z.string(),
  /** Its public keys, as JWKs that Envoy can load. */
  keys: z.array(z.record(z.string(), z.string())),
  /** A provider that only signs tokens has no such endpoints. */
  signIn: z
    .object({
      authorizationEndpoint: z.url(),
      tokenEndpoint: z.url(),
      endSessionEndpoint: z.url().optional(),
      scopes: z.array(z.string()),
      clientAuthentication: z.array(z.string()),
    })
    .optional(),
});

/** The ConfigMap `portico-identity-providers` stores this in users' clusters, as JSON under each provider's name. */
export const providerRecordSchema = z.object({
  /** The issuer in the settings. A record counts only while they still name it. */
  issuer: z.string(),
  /** What the provider last answered. It outlives any failure. */
  discovery: discoverySchema.optional(),
  /** Why the latest attempt to ask it failed. */
  problem: z.string().optional(),
});

export type Discovery = z.infer<typeof discoverySchema>;
export type ProviderRecord = z.infer<typeof providerRecordSchema>;

/** An identity provider whose keys are known. */
export interface Provider extends IdentityProvider {
  readonly discovery: Discovery;
  /** Browsers can sign in only while these are there. */
  readonly credentials: { readonly clientSecret: PrivateKey; readonly sessionKey: PrivateKey } | undefined;
}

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

// The secrets of sign-in: each provider's client secret, and the key that sessions are signed and encrypted with.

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
function credentialsOf(provider: IdentityProvider, inputs: Inputs, earlier: Provider | undefined) {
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
