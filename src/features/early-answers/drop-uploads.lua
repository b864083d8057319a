-- An upload is "unread" until its first bytes come. If helpers.skipUpload has made it "unwanted" by then, they and all
-- the rest are dropped. Otherwise it is "passing", and this script ends.
-- luacheck: read globals METADATA

local function onRequest(handle)
  -- An HTTP/2 client reads while it sends, and one that expects a 100 has yet to send.
  if handle:streamInfo():protocol() == "HTTP/2" or handle:headers():get("expect") then return end
  handle:streamInfo():dynamicMetadata():set(METADATA, "upload", "unread")
  for chunk in handle:bodyChunks() do
    local metadata = handle:streamInfo():dynamicMetadata()
    if metadata:get(METADATA).upload ~= "unwanted" then return metadata:set(METADATA, "upload", "passing") end
    chunk:setBytes("")
  end
end

return { onRequest = onRequest }
