// The first filter of authentication. It works out which demands hold for the path, and prepares the request for
// Envoy's sign-in, whose answers it also sets right. A route without public paths and without sign-in skips it.

import { LISTENER_HEADER, SCHEME_HEADER } from '../../envoy/headers.ts';
import { HELPERS, luaModule } from '../../envoy/lua/builder.ts';
import { DEMANDS } from './demands.ts';
import {
  authenticationFilter,
  COOKIE_MARK,
  COOKIES_HEADER,
  NO_REDIRECT_HEADER,
  NOTES,
  STAGE_HEADER,
  STAGES,
  WAIVED_HEADER,
} from './notes.ts';
import { CALLBACK_PATH } from './providers/provider.ts';

const CONSTANTS = {
  CALLBACK_PATH,
  COOKIE_MARK,
  COOKIES_HEADER,
  LISTENER_HEADER,
  NO_REDIRECT_HEADER,
  SCHEME_HEADER,
  STAGE_COUNT: STAGES.length,
  STAGE_HEADER,
  WAIVED_HEADER,
};
const SCRIPT = luaModule(new URL('entrance.lua', import.meta.url), CONSTANTS, [DEMANDS, HELPERS, NOTES]);

export const ENTRANCE = authenticationFilter('portico.entrance', SCRIPT);
