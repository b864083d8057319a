// A policy's `authentication`. A request meets these filters, in this order:
//
//   1. pre-auth.lua       waives the requirements for which the path is public
//   2. sign-in.ts         finds or renews a session, or sends a browser to sign in
//   3. tokens.ts          verifies the bearer token, and the session's ID token
//   4. access-check.lua   admits or refuses, and sets the identity headers
//   5. session-guard.lua  keeps sessions from applications, on every route
//   6. token-guard.lua    after any authorization server, removes a bearer token that opens other Services too
//
// They stand in every listener whatever the settings say. A listener that lacked them would go on serving its open
// connections for a while, and would admit everybody to the routes that came after it.
import type { FilterFeature, UpstreamFeature } from '../feature.ts';
import type { PolicyField } from '../policy-field.ts';
import { checkCredentials, explainAuthentication, obstacleToAuthentication } from './explain.ts';
import { ACCESS_CHECK, PRE_AUTH, SESSION_GUARD, WITHHOLD_TOKEN } from './filters.ts';
import { AUTHENTICATION_SCHEMA, type Authentication, hashedAllow, readAuthentication } from './schema.ts';
import { SIGN_IN_STAGES, TOKEN_ENDPOINTS } from './sign-in.ts';
import { VERIFY_TOKENS } from './tokens.ts';

export const AUTHENTICATION: PolicyField<'authentication', Authentication> & UpstreamFeature = {
  name: 'authentication',
  schema: AUTHENTICATION_SCHEMA,
  read: readAuthentication,
  hashed: ({ provider, audiences, allow, publicPaths }) => ({
    provider,
    audiences,
    allow: hashedAllow(allow),
    publicPaths,
  }),
  explain: explainAuthentication,
  guard: { obstacle: obstacleToAuthentication, check: checkCredentials },
  filters: [PRE_AUTH, ...SIGN_IN_STAGES, VERIFY_TOKENS, ACCESS_CHECK, SESSION_GUARD],
  ...TOKEN_ENDPOINTS,
};

/** This stands apart in the list of features, because an authorization server before it must still see the token. */
export const TOKEN_GUARD: FilterFeature = { filters: [WITHHOLD_TOKEN] };
