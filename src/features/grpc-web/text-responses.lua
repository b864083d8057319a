-- Envoy holds a whole message, of any size, before it encodes it as gRPC-Web text. So this script asks it for a binary
-- response, and encodes that as it passes. A client that does not read then pauses the backend.
-- luacheck: read globals METADATA

local BINARY, TEXT = "application/grpc-web+proto", "application/grpc-web-text+proto"
local IS_TEXT = { [TEXT] = true, ["application/grpc-web-text"] = true }
local IS_BINARY = { [BINARY] = true, ["application/grpc-web"] = true }

-- A frame begins with a byte of flags and four bytes of length.
local PREFIX_BYTES = 5

local function frameSize(data, start)
  local first, second, third, fourth = data:byte(start + 1, start + 4)
  return PREFIX_BYTES + ((first * 256 + second) * 256 + third) * 256 + fourth
end

-- Returns a function that encodes the next bytes of a response. Base64 takes three bytes at a time, so up to two wait
-- for more. Only the end of a frame is padded, as that is where clients expect it.
local function newEncoder(handle)
  local waiting, left_in_frame = "", 0
  return function(bytes)
    local data, start, pieces = waiting .. bytes, 1, {}
    while true do
      local available = #data - start + 1
      if left_in_frame == 0 and available >= PREFIX_BYTES then left_in_frame = frameSize(data, start) end
      local taken = left_in_frame <= available and left_in_frame or available - available % 3
      if taken == 0 then break end
      pieces[#pieces + 1] = handle:base64Escape(data:sub(start, start + taken - 1))
      start, left_in_frame = start + taken, left_in_frame - taken
    end
    waiting = data:sub(start)
    return table.concat(pieces)
  end
end

local function onRequest(handle)
  local headers = handle:headers()
  local content_type = headers:get("content-type")
  if not (IS_TEXT[content_type] or IS_BINARY[content_type]) or not IS_TEXT[headers:get("accept")] then return end
  headers:replace("accept", BINARY)
  handle:streamInfo():dynamicMetadata():set(METADATA, "grpc_web_text", true)
end

local function onResponse(handle)
  if not (handle:streamInfo():dynamicMetadata():get(METADATA) or {}).grpc_web_text then return end
  local headers = handle:headers()
  headers:replace("content-type", TEXT)
  headers:remove("content-length")
  local encode = newEncoder(handle)
  for chunk in handle:bodyChunks() do chunk:setBytes(encode(chunk:getBytes(0, chunk:length()))) end
end

return { onRequest = onRequest, onResponse = onResponse }
