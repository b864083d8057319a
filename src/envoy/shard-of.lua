-- The twin of `shardOf` in shard-of.ts.
-- luacheck: read globals MODULUS

local byte = string.byte

-- This function reads so many words of a text, from a position on, and stops at a query.
local function shardOf(text, from, separator, words, count)
  local total, hash = 0, 0
  for index = from, #text do
    local code = byte(text, index)
    if code == separator then
      total, hash, words = total + hash, 0, words - 1
      if words == 0 then break end
    elseif code == 63 then
      break
    else
      hash = (hash * 131 + code) % MODULUS
    end
  end
  return (total + hash) % count
end

return shardOf
