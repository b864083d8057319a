// A policy's `authentication`. A request meets these filters, in this order:
//
//   1. entrance.ts       waives the demands for which the path is public
//   2. sign-in.ts        finds or renews a session, or sends a browser to sign in
//   3. tokens.ts         verifies the bearer token, and the session's ID token
//   4. verdict.ts        admits or refuses, and sets the identity headers
//   5. session-guard.ts  keeps sessions from applications, on every route
//   6. token-guard.ts    after any authorization server, removes a bearer token that opens other Services too
//
// They stand in every listener whatever the settings say. A listener that lacked them would go on serving its open
// connections for a while, and would admit everybody to the routes that came after it.

import type { RouteOptions } from '../../envoy/config.ts';
import { allOf } from '../../model/policy.ts';
import type { Rule } from '../../model/rule.ts';
import { isPublic } from '../../model/rules.ts';
import type { Feature, FilterSettings, Route } from '../feature.ts';
import type { Admission } from './admission.ts';
import { demandsText } from './demands.ts';
import { ENTRANCE } from './entrance.ts';
import { runScript, STAGES } from './notes.ts';
import { CALLBACK_PATH, LOGOUT_PATH } from './providers/provider.ts';
import { SESSION_GUARD } from './session-guard.ts';
import {
  oauthFilters,
  signInSecrets,
  stageFilter,
  stageName,
  stageSettings,
  tokenServers,
  trustName,
} from './sign-in.ts';
import { TOKENS, tokensFilter, verifyTokensOf } from './tokens.ts';
import { VERDICT, verdictFilter, verdictSettings } from './verdict.ts';

/** A policy whose admission has not been worked out admits nobody. */
const NOBODY: Admission = {
  audiences: [],
  ownAudiences: [],
  providerAllow: [{ claim: 'iss', values: [] }],
  enforcedAllows: [],
  trustEmail: false,
};

export const AUTHENTICATION: Feature = {
  discoveredFilters(settings, providers) {
    const filters = [
      ENTRANCE,
      ...STAGES.map(stageFilter),
      tokensFilter(providers),
      verdictFilter(settings),
      SESSION_GUARD,
    ];
    return filters.map((filter) => ({ ...filter, disabled: true }));
  },
  policyFilters: [ENTRANCE.name, TOKENS, VERDICT],
  signInFilters: [...STAGES.map(stageName), SESSION_GUARD.name],
  needsProvider: true,
  // A redirect shows nothing, and its target is checked in turn.
  route: (rule, kind, options) => (kind === 'forward' ? settingsOf(rule, options) : undefined),
  table(settings, providers) {
    if (!settings['identity-providers'].some(({ clientSecret }) => clientSecret)) return undefined;
    return { ...stageSettings(providers), [SESSION_GUARD.name]: runScript() };
  },
  hostRoutes(rules, isShared, options) {
    const providers = signInProviders(options);
    const signsIn = (rule: Rule) =>
      isPublic(rule) && allOf(rule, 'authentication').some(({ provider }) => providers.includes(provider));
    // The rules of a shared host's mounts are not known here, and may be in other shards.
    return providers.length > 0 && (isShared || rules.some(signsIn)) ? endpointRoutes(providers) : [];
  },
  servers: (_settings, providers) => tokenServers(providers),
  secrets: signInSecrets,
  secretUsers: oauthFilters,
  authorities: (settings) =>
    Object.fromEntries(
      settings['identity-providers'].flatMap(({ name, caSecret }) => (caSecret ? [[trustName(name), caSecret]] : [])),
    ),
};

function signInProviders({ providers }: RouteOptions): string[] {
  return providers.filter(({ signIn }) => signIn).map(({ name }) => name);
}

/** Each policy with `authentication` makes one demand, and a request must meet all of them. */
function settingsOf(rule: Rule, options: RouteOptions): FilterSettings | undefined {
  const policies = (rule.service.policies ?? []).flatMap(({ authentication, admission = NOBODY }) =>
    authentication ? { authentication, admission } : [],
  );
  if (policies.length === 0) return undefined;
  const demands = policies.map(({ authentication }) => authentication);
  const forEntrance = demands.map(({ provider, publicPaths }) => ({
    provider,
    signIn: signInProviders(options).includes(provider),
    publicPaths,
  }));
  const needsEntrance = forEntrance.some(({ signIn, publicPaths }) => signIn || publicPaths.length > 0);
  return {
    ...(needsEntrance && {
      [ENTRANCE.name]: runScript({
        ...(rule.mount?.strip && { strippedPrefix: rule.mount.prefix }),
        demands: demandsText(forEntrance),
      }),
    }),
    [TOKENS]: verifyTokensOf([...new Set(demands.map(({ provider }) => provider))]),
    [VERDICT]: verdictSettings(policies),
  };
}

function endpointRoutes(providers: string[]): Route[] {
  const typedPerFilterConfig = { [ENTRANCE.name]: runScript({ providers }) };
  return [CALLBACK_PATH, LOGOUT_PATH].map((path) => ({
    name: path,
    match: { pathSpecifier: { case: 'path', value: path } },
    // The filters answer, except on the cluster-local listener, where nobody signs in.
    action: { case: 'directResponse', value: { status: 404 } },
    typedPerFilterConfig,
  }));
}
