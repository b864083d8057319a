-- What the scripts for mounts share.

-- route-name.ts puts the prefix into the name of a route. The result is nil where the route has none.
local function prefixOfRoute(handle)
  return handle:streamInfo():routeName():match("#[^@]*@%x+(/[^!]*)")
end

local function canonical(authority)
  return (authority:lower():gsub(":80$", ""):gsub(":443$", ""))
end

local function isSameHost(authority, other)
  return canonical(authority) == canonical(other)
end

return { prefixOfRoute = prefixOfRoute, isSameHost = isSameHost }
