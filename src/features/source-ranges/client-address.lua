-- luacheck: read globals CLIENT_ADDRESS_HEADER LISTENER_HEADER HOPS_BY_GROUP

-- Removes a port, and turns an IPv4-mapped address into the IPv4 one.
local function plain(text)
  local address = text:match("^%[(.*)%]") or text:match("^([%d.]+):%d+$") or text
  return address:lower():match("^::ffff:(%d+%.[%d.]+)$") or address
end

-- A request that has passed fewer proxies than are trusted came from the first address that one of them recorded.
local function forwardedFor(headers, hops, appended)
  local entries = {}
  for entry in (headers:get("x-forwarded-for") or ""):gmatch("[^,%s]+") do entries[#entries + 1] = entry end
  local recorded = #entries - appended
  return recorded > 0 and entries[math.max(1, recorded - hops + 1)]
end

local function addressOf(handle)
  local headers, stream = handle:headers(), handle:streamInfo()
  local hops = HOPS_BY_GROUP[headers:get(LISTENER_HEADER)]
  -- Envoy sets this header where it goes by the connection's address, and then appends that to X-Forwarded-For. The
  -- settings cannot tell, because a connection that is draining keeps the earlier ones.
  local usesRemote = hops and headers:get("x-envoy-external-address")
  local forwarded = hops and hops > 0 and forwardedFor(headers, hops, usesRemote and 1 or 0)
  return plain(forwarded or usesRemote and stream:downstreamRemoteAddress() or stream:downstreamDirectRemoteAddress())
end

local function onRequest(handle)
  handle:headers():replace(CLIENT_ADDRESS_HEADER, addressOf(handle))
end

return { addressOf = addressOf, onRequest = onRequest }
