// The response headers that carry a URL, and how each of them is put right under a mount.
import { luaModule } from '../lua/builder.ts';

interface UrlHeader {
  readonly name: string;
  /** The function of mount-urls.lua that takes the mount and a value. It returns the new value, or nil to drop the header. */
  readonly rewrite: string;
  /** A value without this text needs no rewriting. If it is empty, any value may. */
  readonly clue: string;
}

function urlHeaders(rewrite: string, names: readonly string[], clue = '/'): UrlHeader[] {
  return names.map((name) => ({ name, rewrite, clue }));
}

/** Each name costs every response of a shared host one look-up. docs/requests.md lists them. */
export const URL_HEADERS: readonly UrlHeader[] = [
  ...urlHeaders('relocate', [
    'location',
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
];

export const MOUNTS = luaModule(new URL('mounts.lua', import.meta.url));

const CONSTANTS = { URL_HEADERS: Object.fromEntries(URL_HEADERS.map(({ name, rewrite }) => [name, rewrite])) };
export const MOUNT_URLS = luaModule(new URL('mount-urls.lua', import.meta.url), CONSTANTS, [MOUNTS]);
