-- luacheck: read globals WAIVED_HEADER
local helpers = require("helpers")
local requirementsOf = require("requirements").requirementsOf

local AMBIGUOUS = { "[%%\\;?#%c\192\193]", "\224[\128-\159]", "[\240\248\252][\128-\143]", "//", "/[. ]+/", "/[. ]+$" }

-- This is the twin of plainPath in schema.ts. It returns nothing for a path that an application
-- might read as another one, by decoding it again or by being lenient about dots, separators or overlong UTF-8.
local function plainPath(path)
  if path:find("%%2[Ff]") then return nil end
  local decoded = helpers.percentDecoded(path)
  for _, pattern in ipairs(AMBIGUOUS) do
    if decoded:find(pattern) then return nil end
  end
  return decoded
end

local function isPublic(headers, strippedPrefix, publicPaths)
  if #publicPaths == 0 then return false end
  local path = headers:get(":path"):match("^[^?]*"):sub(#strippedPrefix + 1)
  path = plainPath(path == "" and "/" or path)
  if not path then return false end
  for _, public in ipairs(publicPaths) do
    if public == "/" or path == public or path:sub(1, #public + 1) == public .. "/" then return true end
  end
  return false
end

local function onRequest(handle)
  local headers, context, waived = handle:headers(), handle:filterContext(), ""
  for number, requirement in ipairs(requirementsOf(handle)) do
    if isPublic(headers, context:get("strippedPrefix") or "", requirement.publicPaths) then
      waived = waived .. "[" .. number .. "]"
    end
  end
  if waived ~= "" then headers:replace(WAIVED_HEADER, waived) end
end

return { onRequest = onRequest }
