-- How the scripts of sign-in tell a session's cookies from an application's.
-- luacheck: read globals COOKIE_MARK

-- This function sorts cookies into ours and the application's. Those that only contain the mark are neither. It
-- searches for plain text, as a pattern takes many times as long over a session.
local function sortCookies(cookies)
  local ours, others, from = {}, {}, cookies:find("[^; \t]")
  while from do
    local after = cookies:find(";", from, true) or #cookies + 1
    local pair = cookies:sub(from, after - 1)
    local at = pair:find(COOKIE_MARK, 1, true)
    if at == 1 then table.insert(ours, pair) elseif not at then table.insert(others, pair) end
    from = cookies:find("[^; \t]", after)
  end
  return ours, others
end

return { sortCookies = sortCookies }
