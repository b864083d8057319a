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
import { luaSet, runScript } from '../../envoy/lua/builder.ts';
import { allOf } from '../../model/policy.ts';
import { type Filter, type FilterFeature, fixedFilter, type UpstreamFeature } from '../feature.ts';
import type { PolicyField } from '../policy-field.ts';
import { type Admission, sharedAudiencesOf } from './admission.ts';
import { checkCredentials, explainAuthentication, obstacleToAuthentication } from './explain.ts';
import { largeAllowsOf, requirementsText } from './requirements.ts';
import { AUTHENTICATION_SCHEMA, type Authentication, hashedAllow, readAuthentication } from './schema.ts';
import { ACCESS_CHECK_NAME, accessCheckScript, RUN_SCRIPT, SCRIPT_NAME, SCRIPTS, scriptFilter } from './scripts.ts';
import { SESSION_GUARD, SESSION_PARTS, SIGN_IN_SERVICE } from './sign-in/gateway.ts';
import { VERIFY_TOKENS } from './tokens.ts';

/** Works out which requirements hold for the path. A route without public paths skips it. */
const PUBLIC_PATHS = fixedFilter(scriptFilter('portico.entrance', SCRIPTS.publicPaths), {
  scope: 'provider',
  route(rule) {
    const requirements = allOf(rule, 'authentication').map(({ provider, publicPaths }) => ({ provider, publicPaths }));
    if (requirements.every(({ publicPaths }) => publicPaths.length === 0)) return undefined;
    return runScript(SCRIPT_NAME, {
      ...(rule.mount?.strip && { strippedPrefix: rule.mount.prefix }),
      demands: requirementsText(requirements),
    });
  },
});

/** A policy whose admission has not been worked out admits nobody. */
const NOBODY: Admission = {
  audiences: [],
  ownAudiences: [],
  providerAllow: [{ claim: 'iss', values: [] }],
  enforcedAllows: [],
  trustEmail: false,
};

/**
 * The only filter that admits. Envoy's filters before it merely record the claims of the tokens that they could verify.
 * So if one of them is missing or has no keys, the request is refused.
 */
export const ACCESS_CHECK: Filter = {
  name: ACCESS_CHECK_NAME,
  scope: 'provider',
  config(settings, { providers, signIn }, group) {
    // Nobody signs in on the cluster-local listener.
    const offersSignIn = signIn !== undefined && group !== 'local';
    const sharedAudiences = settings['identity-providers'].map(({ name }) => [
      name,
      luaSet(sharedAudiencesOf(name, settings)),
    ]);
    const httpsOrigins = settings['shared-hosts'].flatMap(({ host, url }) =>
      url?.startsWith('https:') ? [[host, url]] : [],
    );
    const script = accessCheckScript({
      SHARED_AUDIENCES: Object.fromEntries(sharedAudiences),
      HTTPS_ORIGINS: Object.fromEntries(httpsOrigins),
      SIGN_IN_PROVIDERS: luaSet(providers.filter(({ signsIn }) => offersSignIn && signsIn).map(({ name }) => name)),
    });
    return scriptFilter(this.name, script).typedConfig;
  },
  route({ service }, { authorizesMisses: hasAuthorizer }) {
    const policies = (service.policies ?? []).flatMap(({ authentication, admission = NOBODY }) =>
      authentication ? { ...authentication, admission } : [],
    );
    if (policies.length === 0) return undefined;
    // Each policy makes one requirement, and a request must meet all of them.
    const requirements = policies.map(({ provider, allow, admission }) => ({
      provider,
      audiences: admission.audiences,
      allows: [admission.providerAllow, ...admission.enforcedAllows.map((each) => each.allow), allow],
    }));
    // These say, in the same order, whether an address has to be verified, and which tokens the application may
    // receive.
    const handling = policies.map(({ provider, admission }) => ({
      provider,
      audiences: admission.ownAudiences,
      needsVerifiedEmail: !admission.trustEmail,
    }));
    return runScript(SCRIPT_NAME, {
      demands: requirementsText(requirements),
      handling: requirementsText(handling),
      ...(hasAuthorizer && { hasTokenGuard: true }),
    });
  },
  host: largeAllowsOf,
};

/** An application could replay a bearer token at each Service that takes it. This removes one that was marked. */
const WITHHOLD_TOKEN = fixedFilter(scriptFilter('portico.token-guard', SCRIPTS.tokenGuard), {
  scope: 'provider',
  route: (rule, { authorizesMisses: hasAuthorizer }) =>
    hasAuthorizer && allOf(rule, 'authentication').length > 0 ? RUN_SCRIPT : undefined,
});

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
