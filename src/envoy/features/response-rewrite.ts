// An application that does not know its mount points URLs and cookie paths at the root of the shared host. One Lua
// script puts them right. It is started only for the few requests and responses that may need it.

import type { JsonObject } from '@bufbuild/protobuf';
import { HELPERS, luaFilter, luaModule, runScript } from '../lua/builder.ts';
import { requestHolds, responseHolds, runOnAnyClue } from './clues.ts';
import { type Feature, type FilterSettings, TURNED_OFF } from './feature.ts';
import { MOUNT_URLS, MOUNTS, URL_HEADERS } from './mount-urls.ts';

/**
 * `__Host-id` of the mount /shop/cart is stored as `__Host-Http-!shop!cart|__Host-id`. A browser that knows the prefix
 * `__Host-Http-` lets no script write such a cookie, and no prefix of a mount has a "!" or a "|".
 */
const STORED_COOKIE_MARK = '__Host-Http-!';

const COOKIES = luaModule(new URL('mount-cookies.lua', import.meta.url), { MARK: STORED_COOKIE_MARK }, [
  HELPERS,
  MOUNT_URLS,
]);
const SCRIPT = luaModule(new URL('response-rewrite.lua', import.meta.url), {}, [HELPERS, COOKIES, MOUNT_URLS, MOUNTS]);

const FILTER = 'portico.rewrite';
const SCRIPT_NAME = 'mount';

const REWRITE_FILTER = runOnAnyClue(luaFilter(FILTER, SCRIPT, { scriptName: SCRIPT_NAME }), [
  requestHolds('cookie', STORED_COOKIE_MARK),
  responseHolds('set-cookie', '='),
  ...URL_HEADERS.map(({ name, clue }) => responseHolds(name, clue)),
]);

/** Turns the script on. `mount` tells it what a route's name does not. */
function scriptWith(mount?: JsonObject): FilterSettings {
  return { [FILTER]: runScript(SCRIPT_NAME, mount && { mount }) };
}

const KEEPS_PREFIX = scriptWith({ keepsPrefix: true, servesBarePrefix: true });
const OPTIONAL_SLASH = scriptWith({ servesBarePrefix: true });

export const RESPONSE_REWRITE: Feature = {
  // Within a listener, the script would be repeated for every certificate.
  // A disabled filter costs other hosts nothing. With shards it is on until the stub turns it off, because during an
  // upgrade a gateway has this listener before it gives up a stub that says nothing of the filter.
  discoveredFilters: (settings) => [{ ...REWRITE_FILTER, disabled: settings['route-shards'] === 0 }],
  beforeShards: (hasMounts) => (hasMounts ? undefined : { [FILTER]: TURNED_OFF }),
  sharedHost: scriptWith(),
  route({ mount }, kind) {
    if (!mount || kind === 'redirect') return undefined;
    if (!mount.rewriteResponses) return scriptWith({ prefix: mount.prefix, untouched: true });
    if (!mount.strip) return KEEPS_PREFIX;
    return mount.optionalSlash ? OPTIONAL_SLASH : undefined;
  },
};
