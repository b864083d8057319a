-- luacheck: read globals CLIENT_ADDRESS_HEADER LISTENER_HEADER PROXIES_BY_GROUP

-- Removes a port, and turns an IPv4-mapped address into the IPv4 one.
local function plain(text)
  local address = text:match("^%[(.*)%]") or text:match("^([%d.]+):%d+$") or text
  return address:lower():match("^::ffff:(%d+%.[%d.]+)$") or address
end

-- A request that has passed fewer proxies than are trusted came from the first address that one of them recorded.
local function forwardedFor(headers, proxies)
  local entries = {}
  for entry in (headers:get("x-forwarded-for") or ""):gmatch("[^,%s]+") do entries[#entries + 1] = entry end
  local recorded = #entries - proxies.appended_by_envoy
  return recorded > 0 and entries[math.max(1, recorded - proxies.trusted_hops + 1)]
end

local function clientAddress(headers, stream)
  local proxies = PROXIES_BY_GROUP[headers:get(LISTENER_HEADER)]
  if not proxies then return stream:downstreamDirectRemoteAddress() end
  local forwarded = proxies.trusted_hops > 0 and forwardedFor(headers, proxies)
  if forwarded then return forwarded end
  if proxies.appended_by_envoy > 0 then return stream:downstreamRemoteAddress() end
  return stream:downstreamDirectRemoteAddress()
end

local function onRequest(handle)
  local headers = handle:headers()
  headers:replace(CLIENT_ADDRESS_HEADER, plain(clientAddress(headers, handle:streamInfo())))
end

return { onRequest = onRequest }
