// The ConfigMap `portico-identity-providers` stores a record in users' clusters, as JSON under each provider's name.
import { z } from 'zod';
import { parseJson } from '../../../api/manifest.ts';

export const discoverySchema = z.object({
  /** The `iss` of its tokens. */
  tokenIssuer: z.string(),
  /** Its public keys, as JWKs that Envoy can load. */
  keys: z.array(z.record(z.string(), z.string())),
  /** A provider that only signs tokens has no such endpoints. */
  signIn: z
    .object({
      authorizationEndpoint: z.url(),
      tokenEndpoint: z.url(),
      jwksUri: z.url().optional(),
      userinfoEndpoint: z.url().optional(),
      revocationEndpoint: z.url().optional(),
      endSessionEndpoint: z.url().optional(),
      /** Whether it adds `iss` to each callback, as RFC 9207 has it. */
      namesIssuerInCallback: z.boolean().optional(),
      scopes: z.array(z.string()),
      clientAuthentication: z.array(z.string()),
    })
    .optional(),
});

const recordSchema = z.object({
  /** The issuer in the settings. A record counts only while they still name it. */
  issuer: z.string(),
  /** What the provider last answered. It outlives any failure. */
  discovery: discoverySchema.optional(),
  /** Why the latest attempt to ask it failed. */
  problem: z.string().optional(),
  /** Whether it has refused our client-id and client secret. */
  refusesClient: z.boolean().optional(),
});

export type Discovery = z.infer<typeof discoverySchema>;
export type ProviderRecord = z.infer<typeof recordSchema>;

/** An entry that cannot be read counts as missing, and is written anew. */
export function readProviderRecords(data: Readonly<Record<string, string>>): Map<string, ProviderRecord> {
  return new Map(
    Object.entries(data).flatMap(([name, text]) => {
      const record = recordSchema.safeParse(parseJson(text)).data;
      return record ? [[name, record]] : [];
    }),
  );
}
