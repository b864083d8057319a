// The Lua filters of authentication. authentication.ts has their order. The names of the filters, and the keys of their
// context, are those that the routes of earlier releases have.
import type { RouteOptions } from '../../envoy/config.ts';
import { LISTENER_HEADER, METADATA, SCHEME_HEADER } from '../../envoy/headers.ts';
import { NOT_FOUND, type Route } from '../../envoy/http.ts';
import { HELPERS, type LuaModule, luaFilter, luaModule, luaSet, runScript } from '../../envoy/lua/builder.ts';
import { requestContains, responseContains, withHeaderMatcher } from '../../envoy/matcher.ts';
import { allOf } from '../../model/policy.ts';
import type { Rule } from '../../model/rule.ts';
import { isPublic } from '../../model/rules.ts';
import { type Filter, fixedFilter } from '../feature.ts';
import { type Admission, sharedAudiencesOf } from './admission.ts';
import {
  COOKIE_MARK,
  COOKIES_HEADER,
  ID_TOKEN_HEADER,
  NO_REDIRECT_HEADER,
  STAGE_HEADER,
  STAGES,
  WAIVED_HEADER,
} from './internal-headers.ts';
import { CALLBACK_PATH, LOGOUT_PATH } from './providers/provider.ts';
import { REQUIREMENTS, requirementsText } from './requirements.ts';

const SCRIPT_NAME = 'script';
const RUN_SCRIPT = runScript(SCRIPT_NAME);
const STAGE_COUNT = STAGES.length;
/** The namespace of the dynamic metadata that holds the Authorization header which the application must not get. */
const WITHHELD = 'portico.withheld';

const CREDENTIALS = luaModule(new URL('credentials.lua', import.meta.url), { COOKIE_MARK });
const CLAIMS = luaModule(new URL('claims.lua', import.meta.url));

function scriptFilter(name: string, script: LuaModule) {
  return luaFilter(name, script, { scriptName: SCRIPT_NAME });
}

const PRE_AUTH_SCRIPT = luaModule(
  new URL('pre-auth.lua', import.meta.url),
  {
    CALLBACK_PATH,
    COOKIE_MARK,
    COOKIES_HEADER,
    LISTENER_HEADER,
    NO_REDIRECT_HEADER,
    SCHEME_HEADER,
    STAGE_COUNT,
    STAGE_HEADER,
    WAIVED_HEADER,
  },
  [REQUIREMENTS, HELPERS, CREDENTIALS],
);

/**
 * Works out which requirements hold for the path, and prepares the request for Envoy's sign-in, whose answers it also
 * sets right. A route without public paths and without sign-in skips it.
 */
export const PRE_AUTH = fixedFilter(scriptFilter('portico.entrance', PRE_AUTH_SCRIPT), {
  scope: 'provider',
  route(rule, { signInProviders }) {
    const requirements = allOf(rule, 'authentication').map(({ provider, publicPaths }) => ({
      provider,
      signIn: signInProviders.includes(provider),
      publicPaths,
    }));
    if (!requirements.some(({ signIn, publicPaths }) => signIn || publicPaths.length > 0)) return undefined;
    return runScript(SCRIPT_NAME, {
      ...(rule.mount?.strip && { strippedPrefix: rule.mount.prefix }),
      demands: requirementsText(requirements),
    });
  },
});

/** The callback and the logout, which go in front of a host's `rules`. On a shared host, those lie outside the mounts. */
export function signInRoutes(rules: readonly Rule[], isShared: boolean, { signInProviders }: RouteOptions): Route[] {
  const signsIn = (rule: Rule) =>
    isPublic(rule) && allOf(rule, 'authentication').some(({ provider }) => signInProviders.includes(provider));
  // The rules of a shared host's mounts are not known here, and any of them may sign browsers in.
  if (signInProviders.length === 0 || !(isShared || rules.some(signsIn))) return [];
  return [CALLBACK_PATH, LOGOUT_PATH].map((path) => ({
    name: path,
    match: { pathSpecifier: { case: 'path', value: path } },
    // The filters answer, except on the cluster-local listener, where nobody signs in.
    action: NOT_FOUND,
    typedPerFilterConfig: { [PRE_AUTH.name]: runScript(SCRIPT_NAME, { providers: [...signInProviders] }) },
  }));
}

const ACCESS_CHECK_SCRIPT = luaModule(
  new URL('access-check.lua', import.meta.url),
  {
    COOKIE_MARK,
    COOKIES_HEADER,
    ID_TOKEN_HEADER,
    METADATA,
    NO_REDIRECT_HEADER,
    STAGE_COUNT,
    STAGE_HEADER,
    WAIVED_HEADER,
    WITHHELD,
  },
  [CLAIMS, REQUIREMENTS, HELPERS, CREDENTIALS],
);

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
  name: 'portico.verdict',
  scope: 'provider',
  config(settings) {
    const SHARED_AUDIENCES = Object.fromEntries(
      settings['identity-providers'].map(({ name }) => [name, luaSet(sharedAudiencesOf(name, settings))]),
    );
    const constants = { ...ACCESS_CHECK_SCRIPT.constants, SHARED_AUDIENCES };
    return scriptFilter(this.name, { ...ACCESS_CHECK_SCRIPT, constants }).typedConfig;
  },
  route({ service }) {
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
    // These say, in the same order, whether an address has to be verified, and which tokens the application may receive.
    const handling = policies.map(({ provider, admission }) => ({
      provider,
      audiences: admission.ownAudiences,
      needsVerifiedEmail: !admission.trustEmail,
    }));
    return runScript(SCRIPT_NAME, { demands: requirementsText(requirements), handling: requirementsText(handling) });
  },
};

const SESSION_GUARD_SCRIPT = luaModule(new URL('session-guard.lua', import.meta.url), { COOKIE_MARK }, [
  HELPERS,
  CREDENTIALS,
]);

/**
 * A browser sends a session's cookies to every path of the host, also to applications that have no policy. So this
 * filter runs on every route while browsers can sign in, and keeps applications from reading and writing those cookies.
 */
export const SESSION_GUARD = fixedFilter(
  withHeaderMatcher(scriptFilter('portico.session-guard', SESSION_GUARD_SCRIPT), [
    requestContains('cookie', COOKIE_MARK),
    responseContains('set-cookie', COOKIE_MARK),
  ]),
  {
    scope: 'sign-in',
    table: (settings) => (settings['identity-providers'].some((each) => each.clientSecret) ? RUN_SCRIPT : undefined),
  },
);

const TOKEN_GUARD_SCRIPT = luaModule(new URL('token-guard.lua', import.meta.url), { WITHHELD });

/** An application could replay a bearer token at every Service that takes it. This removes one that the check marked. */
export const WITHHOLD_TOKEN = fixedFilter(scriptFilter('portico.token-guard', TOKEN_GUARD_SCRIPT), {
  scope: 'provider',
  route: (rule) => (allOf(rule, 'authentication').length > 0 ? RUN_SCRIPT : undefined),
});
