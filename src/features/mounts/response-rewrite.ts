// An application that does not know its mount points URLs and cookie paths at the root of the shared host. One Lua
// script puts them right. It is started only for the few requests and responses that may need it.

import type { JsonObject } from '@bufbuild/protobuf';
import type { FilterSettings } from '../../envoy/http.ts';
import { HELPERS, luaFilter, luaModule, luaSet, runScript } from '../../envoy/lua/builder.ts';
import {
  type Predicate,
  requestContains,
  responseContains,
  responseHeaderInput,
  valueMatches,
  withHeaderMatcher,
} from '../../envoy/matcher.ts';
import type { Rule } from '../../model/rule.ts';
import { CALLBACK_PATH, LOGOUT_PATH, COOKIE_MARK as SESSION_MARK } from '../authentication/sign-in/protocol.ts';
import { type FilterFeature, fixedFilter } from '../feature.ts';
import { MOUNTS, NEIGHBOURS } from './mounts.ts';

interface UrlHeader {
  readonly name: string;
  /** One of the `rewriters` in mount-urls.lua. It returns the new value, or nil to drop the header. */
  readonly rewrite: string;
  /** Holds for every value that needs rewriting. */
  readonly predicate: Predicate;
}

/** A value without the text `marker` needs no rewriting. If that is empty, any value may. */
function urlHeaders(rewrite: string, names: readonly string[], marker = '/'): UrlHeader[] {
  return names.map((name) => ({ name, rewrite, predicate: responseContains(name, marker) }));
}

/** The headers that concern URLs. Each costs every response of a shared host a look-up. docs/requests.md lists them. */
const URL_HEADERS: readonly UrlHeader[] = [
  ...urlHeaders('relocateLocation', ['location'], ''),
  ...urlHeaders('relocate', [
    'content-location',
    'operation-location',
    'azure-asyncoperation',
    'sourcemap',
    'x-sourcemap',
    'hx-redirect',
    'hx-push-url',
    'hx-replace-url',
    'x-inertia-location',
    'x-nextjs-redirect',
    'turbolinks-location',
    'x-up-location',
    'x-pjax-url',
  ]),
  ...urlHeaders('relocateRouterPath', ['x-action-redirect', 'x-remix-redirect']),
  ...urlHeaders('relocateHtmx', ['hx-location']),
  ...urlHeaders('relocateLinks', ['link']),
  ...urlHeaders('relocateRefresh', ['refresh']),
  ...urlHeaders('relocateChallenges', ['www-authenticate']),
  ...urlHeaders('relocateStrings', ['reporting-endpoints', 'speculation-rules']),
  ...urlHeaders('relocateReportGroups', ['report-to']),
  ...urlHeaders('relocateReportUri', ['content-security-policy', 'content-security-policy-report-only'], 'report-uri'),
  ...urlHeaders('relocateDictionary', ['use-as-dictionary']),
  ...urlHeaders('confineScope', ['service-worker-allowed'], ''),
  // These two would redirect, or report on, the requests for every other mount.
  ...urlHeaders('drop', ['alt-svc', 'nel'], ''),
  {
    name: 'referrer-policy',
    rewrite: 'keepOwnReferer',
    // Many applications send a harmless policy with every response, which should not start the script.
    predicate: valueMatches(
      responseHeaderInput('referrer-policy'),
      String.raw`(?i)(\C*,)?\s*(no-referrer|(strict-)?origin)\s*(,\C*)?`,
    ),
  },
];

const CONSTANTS = {
  SIGN_IN_PATHS: luaSet([CALLBACK_PATH, LOGOUT_PATH]),
  URL_HEADERS: Object.fromEntries(URL_HEADERS.map(({ name, rewrite }) => [name, rewrite])),
};
const MOUNT_URLS = luaModule(new URL('mount-urls.lua', import.meta.url), CONSTANTS, [MOUNTS]);

/**
 * `__Host-id` of the mount /shop/cart is stored as `__Host-Http-!shop!cart|__Host-id`. A browser that knows the prefix
 * `__Host-Http-` lets no script write such a cookie, and no prefix of a mount has a "!" or a "|".
 */
export const STORED_COOKIE_MARK = '__Host-Http-!';
/** The names of stored cookies begin like this, and so do those of a session. */
const COMMON_MARK = '__Host-Http-';

const COOKIES = luaModule(new URL('mount-cookies.lua', import.meta.url), { MARK: STORED_COOKIE_MARK, SESSION_MARK }, [
  HELPERS,
  MOUNT_URLS,
  MOUNTS,
  NEIGHBOURS,
]);
const SCRIPT = luaModule(new URL('response-rewrite.lua', import.meta.url), {}, [
  HELPERS,
  COOKIES,
  MOUNT_URLS,
  MOUNTS,
  NEIGHBOURS,
]);

const FILTER = 'portico.rewrite';
const SCRIPT_NAME = 'mount';

const REWRITE_FILTER = withHeaderMatcher(luaFilter(FILTER, SCRIPT, { scriptName: SCRIPT_NAME }), [
  requestContains('cookie', COMMON_MARK),
  responseContains('set-cookie', '='),
  ...URL_HEADERS.map(({ predicate }) => predicate),
]);

/** Turns the script on. `mount` tells it what a route's name does not. */
function scriptWith(mount?: JsonObject) {
  return runScript(SCRIPT_NAME, mount && { mount });
}

/** These settings hold for every path of a host with mounts, so that a cookie stored for one reaches no other. */
export const MOUNT_HOST_SETTINGS: FilterSettings = { [FILTER]: scriptWith() };

function route({ mount }: Rule) {
  if (!mount) return undefined;
  if (!mount.rewriteResponses) return scriptWith({ prefix: mount.prefix, untouched: true });
  const unusual = {
    ...(!mount.strip && { keepsPrefix: true }),
    ...((!mount.strip || mount.optionalSlash) && { servesBarePrefix: true }),
    ...(mount.strays === 'off' && { ignoresStrays: true }),
  };
  return Object.keys(unusual).length > 0 ? scriptWith(unusual) : undefined;
}

export const RESPONSE_REWRITE: FilterFeature = { filters: [fixedFilter(REWRITE_FILTER, { scope: 'mounts', route })] };
