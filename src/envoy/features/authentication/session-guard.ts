// A browser sends a session's cookies to every path of the host, also to applications that have no policy. This filter
// runs on every route while browsers can sign in. It keeps applications from reading those cookies and from writing them.
import { SCHEME_HEADER } from '../../headers.ts';
import { requestHolds, responseHolds, runOnAnyClue } from '../clues.ts';
import { COOKIE_MARK, luaFilter } from './notes.ts';

const SCRIPT = `
function envoy_on_request(handle)
  local headers = handle:headers()
  setCookies(headers, select(2, sortCookies(cookiesOf(headers))))
end

function envoy_on_response(handle)
  -- A request that still has its private headers was never forwarded, so the answer is the gateway's own.
  if handle:requestHeaders():get("${SCHEME_HEADER}") then return end
  local headers = handle:headers()
  local lines = valuesOf(headers, "set-cookie")
  headers:remove("set-cookie")
  for _, line in ipairs(lines) do
    if not line:find(MARK, 1, true) then headers:add("set-cookie", line) end
  end
end
`;

export const SESSION_GUARD = runOnAnyClue(luaFilter('portico.session-guard', SCRIPT), [
  requestHolds('cookie', COOKIE_MARK),
  responseHolds('set-cookie', COOKIE_MARK),
]);
