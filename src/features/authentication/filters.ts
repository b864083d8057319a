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
import * as INTERNAL from './internal-headers.ts';
import { CALLBACK_PATH, LOGOUT_PATH } from './providers/provider.ts';
import { REQUIREMENTS, requirementsText } from './requirements.ts';

const SCRIPT_NAME = 'script';
const RUN_SCRIPT = runScript(SCRIPT_NAME);
const CONSTANTS = { ...INTERNAL, CALLBACK_PATH, LISTENER_HEADER, METADATA, SCHEME_HEADER };

function script(file: string, requires: readonly LuaModule[] = []): LuaModule {
  return luaModule(new URL(file, import.meta.url), CONSTANTS, requires);
}

const SHARED = [HELPERS, script('credentials.lua')];

function scriptFilter(name: string, main: LuaModule) {
  return luaFilter(name, main, { scriptName: SCRIPT_NAME });
}

/**
 * Works out which requirements hold for the path, and prepares the request for Envoy's sign-in, whose answers it also
 * sets right. A route without public paths and without sign-in skips it.
 */
export const PRE_AUTH = fixedFilter(
  scriptFilter('portico.entrance', script('pre-auth.lua', [REQUIREMENTS, ...SHARED])),
  {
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
  },
);

/** The callback and the logout, which go in front of a host's `rules`. A shared host's mounts are not among them. */
export function signInRoutes(rules: readonly Rule[], isShared: boolean, { signInProviders }: RouteOptions): Route[] {
  const signsIn = (rule: Rule) =>
    isPublic(rule) && allOf(rule, 'authentication').some(({ provider }) => signInProviders.includes(provider));
  // Any mount of a shared host may sign browsers in.
  if (signInProviders.length === 0 || !(isShared || rules.some(signsIn))) return [];
  return [CALLBACK_PATH, LOGOUT_PATH].map((path) => ({
    name: path,
    match: { pathSpecifier: { case: 'path', value: path } },
    // The filters answer, except on the cluster-local listener, where nobody signs in.
    action: NOT_FOUND,
    typedPerFilterConfig: { [PRE_AUTH.name]: runScript(SCRIPT_NAME, { providers: [...signInProviders] }) },
  }));
}

const ACCESS_CHECK_SCRIPT = script('access-check.lua', [script('claims.lua'), REQUIREMENTS, ...SHARED]);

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
    const constants = { ...CONSTANTS, SHARED_AUDIENCES };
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
    // These say, in the same order, whether an address has to be verified, and which tokens the application may
    // receive.
    const handling = policies.map(({ provider, admission }) => ({
      provider,
      audiences: admission.ownAudiences,
      needsVerifiedEmail: !admission.trustEmail,
    }));
    return runScript(SCRIPT_NAME, { demands: requirementsText(requirements), handling: requirementsText(handling) });
  },
};

/**
 * A browser sends a session's cookies to every path of the host, also to applications that have no policy. So this
 * filter runs on every route while browsers can sign in, and keeps applications from reading and writing those cookies.
 */
export const SESSION_GUARD = fixedFilter(
  withHeaderMatcher(scriptFilter('portico.session-guard', script('session-guard.lua', SHARED)), [
    requestContains('cookie', INTERNAL.COOKIE_MARK),
    responseContains('set-cookie', INTERNAL.COOKIE_MARK),
  ]),
  {
    scope: 'sign-in',
    table: (settings) => (settings['identity-providers'].some((each) => each.clientSecret) ? RUN_SCRIPT : undefined),
  },
);

/** An application could replay a bearer token at each Service that takes it. This removes one that was marked. */
export const WITHHOLD_TOKEN = fixedFilter(scriptFilter('portico.token-guard', script('token-guard.lua')), {
  scope: 'provider',
  route: (rule) => (allOf(rule, 'authentication').length > 0 ? RUN_SCRIPT : undefined),
});
