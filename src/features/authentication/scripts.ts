// The Lua of authentication, and the names by which its filters tell each other what they found.
import type { JsonObject } from '@bufbuild/protobuf';
import { METADATA, OWN_BODY, SCHEME_HEADER, TRUSTED_ORIGIN } from '../../envoy/headers.ts';
import { HELPERS, type LuaModule, luaFilter, luaModule, runScript } from '../../envoy/lua/builder.ts';
import { stateKey } from '../access-log/access-log.ts';
import { REQUIREMENTS } from './requirements.ts';
import { GATEWAY_PAGES, PAGE_HEADERS } from './sign-in/pages.ts';
import * as protocol from './sign-in/protocol.ts';

// During an upgrade the routes of one release meet the filters of another. So the names of the filters, of their script
// and of the keys of their context never change.
export const SCRIPT_NAME = 'script';
export const ACCESS_CHECK_NAME = 'portico.verdict';
export const RUN_SCRIPT = runScript(SCRIPT_NAME);

export const SERVICE_CLUSTER = 'sign-in';

const CONSTANTS = {
  ...protocol,
  GATEWAY_PAGES,
  METADATA,
  OWN_BODY,
  PAGE_HEADERS,
  SCHEME_HEADER,
  SERVICE_CLUSTER,
  TRUSTED_ORIGIN,
  LOGGED_PATH: stateKey(':PATH'),
  /** The numbers of the requirements that a public path waives, each in brackets. No client can send such a header. */
  WAIVED_HEADER: 'x-portico-waived',
  /** The namespace of the dynamic metadata that holds the Authorization header which the application must not get. */
  WITHHELD: 'portico.withheld',
  /** The namespace of the dynamic metadata that holds the cookies of a session which was renewed on the way. */
  RENEWED: 'portico.renewed',
};

function script(file: string, requires: readonly LuaModule[] = []): LuaModule {
  return luaModule(new URL(file, import.meta.url), CONSTANTS, requires);
}

const COOKIES = script('sign-in/cookies.lua');
const CLAIMS = script('claims.lua');
const SERVICE_CALLS = script('sign-in/service-calls.lua', [HELPERS, COOKIES]);
const SESSIONS = script('sign-in/sessions.lua', [HELPERS, CLAIMS, COOKIES, SERVICE_CALLS]);

export const SCRIPTS = {
  publicPaths: script('public-paths.lua', [HELPERS, REQUIREMENTS]),
  sessionParts: script('sign-in/session-parts.lua', [HELPERS, COOKIES]),
  sessionGuard: script('sign-in/session-guard.lua', [HELPERS, COOKIES]),
  tokenGuard: script('token-guard.lua'),
};

const ACCESS_CHECK = script('access-check.lua');
const IDENTITY_HEADERS = script('identity-headers.lua', [CLAIMS]);

/** `fromSettings` has the constants that change with the settings. */
export function accessCheckScript(fromSettings: JsonObject): LuaModule {
  const constants = { ...CONSTANTS, ...fromSettings };
  return { ...ACCESS_CHECK, constants, requires: [REQUIREMENTS, IDENTITY_HEADERS, { ...SESSIONS, constants }] };
}

export function scriptFilter(name: string, main: LuaModule) {
  return luaFilter(name, main, { scriptName: SCRIPT_NAME });
}
