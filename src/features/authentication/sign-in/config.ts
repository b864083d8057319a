// The controller gives the sign-in service all that it needs in one Secret, which is the only one that it may read.
import { z } from 'zod';
import { discoverySchema } from '../providers/record.ts';

export const CONFIG_KEY = 'config.json';

/** What it takes to talk to a provider as its client. */
const clientSchema = discoverySchema.shape.signIn.unwrap().extend({
  tokenIssuer: z.string(),
  clientId: z.string(),
  clientSecret: z.string(),
  /** Without any CAs, the system's roots count. */
  authorities: z.array(z.string()),
});

const providerSchema = clientSchema.extend({
  name: z.string(),
  sessionIssuer: z.string(),
  authorizationParameters: z.record(z.string(), z.string()),
  logoutUrl: z.string().optional(),
  maxSessionAgeMs: z.number(),
  /** The names of the claims that policies read. */
  claims: z.array(z.string()),
});

/** During an upgrade the service of one release reads what another has written, so fields can only be added. */
export const configSchema = z.object({
  sessionKey: z.string(),
  /** The origin of `sign-in-host`. */
  signInOrigin: z.string().optional(),
  providers: z.array(providerSchema),
});

export type ClientConfig = z.infer<typeof clientSchema>;
export type ProviderConfig = z.infer<typeof providerSchema>;
export type SignInConfig = z.infer<typeof configSchema>;
