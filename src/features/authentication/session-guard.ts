// A browser sends a session's cookies to every path of the host, also to applications that have no policy. This filter
// runs on every route while browsers can sign in. It keeps applications from reading those cookies and from writing them.

import { requestHolds, responseHolds, withHeaderMatcher } from '../../envoy/header-matcher.ts';
import { HELPERS, luaModule } from '../../envoy/lua/builder.ts';
import { authenticationFilter, COOKIE_MARK, NOTES } from './notes.ts';

const SCRIPT = luaModule(new URL('session-guard.lua', import.meta.url), { COOKIE_MARK }, [HELPERS, NOTES]);

export const SESSION_GUARD = withHeaderMatcher(authenticationFilter('portico.session-guard', SCRIPT), [
  requestHolds('cookie', COOKIE_MARK),
  responseHolds('set-cookie', COOKIE_MARK),
]);
