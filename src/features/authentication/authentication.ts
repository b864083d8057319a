// A policy's `authentication`. A request meets these filters, in this order:
//
//   1. public-paths.lua           waives the requirements for which the path is public
//   2. sign-in/session-parts.lua  joins the cookies of a large session
//   3. tokens.ts                  verifies the bearer token and the session
//   4. access-check.lua           admits or refuses, and sets the identity headers. For a session that is missing or
//                                 due it calls the sign-in service, which is in sign-in/service/
//   5. sign-in/session-guard.lua  keeps sessions from applications, on every route of the host
//   6. token-guard.lua            after an authorization server, removes a bearer token that opens other Services too
//
// They stand in every listener whatever the settings say. A listener that lacked them would go on serving its open
// connections for a while, and would admit everybody to the routes that came after it.
import type { FilterFeature, UpstreamFeature } from '../feature.ts';
import type { PolicyField } from '../policy-field.ts';
import { checkCredentials, explainAuthentication, obstacleToAuthentication } from './explain.ts';
import { ACCESS_CHECK, PUBLIC_PATHS, WITHHOLD_TOKEN } from './filters.ts';
import { AUTHENTICATION_SCHEMA, type Authentication, hashedAllow, readAuthentication } from './schema.ts';
import { SESSION_GUARD, SESSION_PARTS, SIGN_IN_SERVICE } from './sign-in/gateway.ts';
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
  filters: [PUBLIC_PATHS, SESSION_PARTS, VERIFY_TOKENS, ACCESS_CHECK, SESSION_GUARD],
  ...SIGN_IN_SERVICE,
};

/** This stands apart in the list of features, because an authorization server before it must still see the token. */
export const TOKEN_GUARD: FilterFeature = { filters: [WITHHOLD_TOKEN] };
