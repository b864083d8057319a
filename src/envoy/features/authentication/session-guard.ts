// A browser sends a session's cookies to every path of the host, also to applications that have no policy. This filter
// runs on every route while browsers can sign in. It keeps applications from reading those cookies and from writing them.
import { HELPERS, luaModule } from '../../lua/builder.ts';
import { requestHolds, responseHolds, runOnAnyClue } from '../clues.ts';
import { authenticationFilter, COOKIE_MARK, NOTES } from './notes.ts';

const SCRIPT = luaModule(new URL('session-guard.lua', import.meta.url), { COOKIE_MARK }, [HELPERS, NOTES]);

export const SESSION_GUARD = runOnAnyClue(authenticationFilter('portico.session-guard', SCRIPT), [
  requestHolds('cookie', COOKIE_MARK),
  responseHolds('set-cookie', COOKIE_MARK),
]);
