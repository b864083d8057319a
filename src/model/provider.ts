// What is known of an identity provider besides its settings.
import { z } from 'zod';
import type { PrivateKey } from '../pki/key-pair.ts';
import type { IdentityProvider } from '../settings/identity-providers.ts';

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

/** The ConfigMap `portico-identity-providers` holds this as JSON, under each provider's name. It is stored in users' clusters. */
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
