-- luacheck: read globals CLIENT_ADDRESS_HEADER LISTENER_HEADER SIDES

-- Removes a port, and turns an IPv4-mapped address into the IPv4 one.
local function plain(text)
  local address = text:match("^%[(.*)%]") or text:match("^([%d.]+):%d+$") or text
  return address:lower():match("^::ffff:(%d+%.[%d.]+)$") or address
end

-- A request that has passed fewer proxies than are trusted came from the first address that one of them recorded.
local function forwardedFor(headers, side)
  local entries = {}
  for entry in (headers:get("x-forwarded-for") or ""):gmatch("[^,%s]+") do entries[#entries + 1] = entry end
  local recorded = #entries - side.appended_by_envoy
  return recorded > 0 and entries[math.max(1, recorded - side.trusted_hops + 1)]
end

local function clientAddress(headers, stream)
  local side = SIDES[headers:get(LISTENER_HEADER)]
  if not side then return stream:downstreamDirectRemoteAddress() end
  local forwarded = side.trusted_hops > 0 and forwardedFor(headers, side)
  if forwarded then return forwarded end
  if side.appended_by_envoy > 0 then return stream:downstreamRemoteAddress() end
  return stream:downstreamDirectRemoteAddress()
end

local function onRequest(handle)
  local headers = handle:headers()
  headers:replace(CLIENT_ADDRESS_HEADER, plain(clientAddress(headers, handle:streamInfo())))
end

return { onRequest = onRequest }
