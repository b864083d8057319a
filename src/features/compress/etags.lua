-- A compressed response has other bytes than the application's, so it may not have the same strong ETag. Envoy makes
-- that tag weak, and a weak one never passes If-Match. This script gives the response a strong tag of its own, and
-- takes the mark off again when a client sends that tag back.
--
-- If-Range keeps the mark. A range counts uncompressed bytes, which must not be added to compressed ones.
-- luacheck: read globals METADATA ORIGINAL_ETAG_HEADER
local helpers = require("helpers")

local MARK = ".portico_gzip"
local MARK_PATTERN = "%" .. MARK

-- The mark goes inside the quotes, which some applications leave out.
local function marked(etag)
  return etag:sub(-1) == '"' and etag:sub(1, -2) .. MARK .. '"' or etag .. MARK
end

local function contains(text, part)
  return text ~= nil and text:find(part, 1, true) ~= nil
end

-- Returns what the header was, if it had a mark.
local function unmark(headers, name)
  local value = headers:get(name)
  if not contains(value, MARK) then return nil end
  helpers.replaceAll(headers, name, { (value:gsub(MARK_PATTERN, "")) })
  return value
end

local function onRequest(handle)
  local headers = handle:headers()
  unmark(headers, "if-match")
  -- WebDAV has tags in this header too.
  unmark(headers, "if")
  -- A cache lists all its copies. It must not be told to use the compressed one for a client that cannot read it.
  local method = headers:get(":method")
  if (method == "GET" or method == "HEAD") and not contains(headers:get("accept-encoding"), "gzip") then return end
  local held = unmark(headers, "if-none-match")
  if held then handle:streamInfo():dynamicMetadata():set(METADATA, "held_etags", held) end
end

-- A cache finds its copy by the ETag of a 304, and replaces that copy's Vary with the one of the 304.
local function describeCopy(handle, headers)
  local etag, vary = headers:get("etag"), headers:get("vary")
  local held = (handle:streamInfo():dynamicMetadata():get(METADATA) or {}).held_etags
  if etag and contains(held, marked(etag)) then headers:replace("etag", marked(etag)) end
  if vary and not contains(vary:lower(), "accept-encoding") then
    headers:replace("vary", vary .. ", Accept-Encoding")
  end
end

local function onResponse(handle)
  local headers = handle:headers()
  local original = headers:get(ORIGINAL_ETAG_HEADER)
  headers:remove(ORIGINAL_ETAG_HEADER)
  if headers:get(":status") == "304" then return describeCopy(handle, headers) end
  if original and original ~= headers:get("etag") then headers:replace("etag", marked(original)) end
end

return { onRequest = onRequest, onResponse = onResponse }
