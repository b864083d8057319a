// The Lua filters that every `authentication` has. authentication.ts has their order.
import { luaSet, runScript } from '../../envoy/lua/builder.ts';
import { allOf } from '../../model/policy.ts';
import { type Filter, fixedFilter } from '../feature.ts';
import { type Admission, sharedAudiencesOf } from './admission.ts';
import { largeAllowsOf, requirementsText } from './requirements.ts';
import { ACCESS_CHECK_NAME, accessCheckScript, RUN_SCRIPT, SCRIPT_NAME, SCRIPTS, scriptFilter } from './scripts.ts';

/** Works out which requirements hold for the path. A route without public paths skips it. */
export const PUBLIC_PATHS = fixedFilter(scriptFilter('portico.entrance', SCRIPTS.publicPaths), {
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
export const WITHHOLD_TOKEN = fixedFilter(scriptFilter('portico.token-guard', SCRIPTS.tokenGuard), {
  scope: 'provider',
  route: (rule, { authorizesMisses: hasAuthorizer }) =>
    hasAuthorizer && allOf(rule, 'authentication').length > 0 ? RUN_SCRIPT : undefined,
});
