-- What the scripts for mounts share.
-- luacheck: read globals LIMITS

-- route-name.ts puts the prefix into the name of a route. The result is nil where the route has none.
local function prefixOfRoute(handle)
  return handle:streamInfo():routeName():match("#[^@]*@%x+(/[^!]*)")
end

-- Two authorities name the same host if these forms of them are equal.
local function canonical(authority)
  return (authority:lower():gsub(":80$", ""):gsub(":443$", ""))
end

local function isUnder(prefix, path)
  local next = path:sub(#prefix + 1, #prefix + 1)
  return path:sub(1, #prefix) == prefix and (next == "" or next == "/" or next == "?" or next == "#")
end

-- A tenant chooses the headers, and all tenants share the worker that rewrites them. So every loop over their text
-- counts its turns, and every text that is added counts its bytes. run.lua refuses a response that is past a limit.
local function count(mount, limit, amount)
  mount.used[limit] = (mount.used[limit] or 0) + amount
  if mount.used[limit] > LIMITS[limit] then error({ status = "502", refusal = "too_much_to_rewrite" }) end
end

local function countPart(mount)
  count(mount, "parts", 1)
end

local function countAdded(mount, text)
  count(mount, "addedBytes", #text)
end

return {
  prefixOfRoute = prefixOfRoute,
  canonical = canonical,
  isUnder = isUnder,
  countPart = countPart,
  countAdded = countAdded,
}
