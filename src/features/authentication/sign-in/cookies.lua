-- How the scripts of sign-in tell a session's cookies from an application's.
-- luacheck: read globals COOKIE_MARK
local cookies = {}

local SPACE, TAB = 32, 9

-- This function returns either our cookies or the others. It copies no cookie that it does not return, and searches for
-- plain text, as a pattern takes many times as long over a session.
local function pick(header, wantsOurs)
  local picked, from = {}, 1
  while from <= #header do
    local after = header:find(";", from, true) or #header + 1
    while header:byte(from) == SPACE or header:byte(from) == TAB do from = from + 1 end
    local isOurs = header:sub(from, from + #COOKIE_MARK - 1) == COOKIE_MARK
    if from < after and isOurs == wantsOurs then table.insert(picked, header:sub(from, after - 1)) end
    from = after + 1
  end
  return picked
end

function cookies.ours(header)
  return pick(header, true)
end

-- A cookie that only contains the mark is neither ours nor the application's.
function cookies.ofApplication(header)
  local others = pick(header, false)
  for index = #others, 1, -1 do
    if others[index]:find(COOKIE_MARK, 1, true) then table.remove(others, index) end
  end
  return others
end

return cookies
