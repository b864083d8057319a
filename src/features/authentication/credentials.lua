-- How the scripts of authentication find the cookies of a session, and a bearer token.
-- luacheck: read globals COOKIE_MARK
local credentials = {}

-- This function sorts cookies into the session's and the application's. Those that only contain the mark are neither.
function credentials.sortCookies(lines)
  local session, others = {}, {}
  for pair in lines:gmatch("[^; \t][^;]*") do
    local at = pair:find(COOKIE_MARK, 1, true)
    if at == 1 then table.insert(session, pair) elseif not at then table.insert(others, pair) end
  end
  return session, others
end

function credentials.cookieLine(name, value, seconds)
  return name .. "=" .. value .. "; Path=/; Max-Age=" .. seconds .. "; Secure; HttpOnly; SameSite=Lax"
end

-- This function returns the Authorization header and the position of its bearer token, if it has one.
function credentials.findBearerToken(headers)
  local authorization = headers:get("authorization") or ""
  local position = authorization:match("^[Bb][Ee][Aa][Rr][Ee][Rr] +()")
  if position then return authorization, position end
end

return credentials
