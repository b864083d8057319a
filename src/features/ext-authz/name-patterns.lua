-- The twin of `coversHeader` in config/http-names.ts.

-- `patterns` has the set `names` and the list `prefixes`. The name must be in lower case.
local function covers(patterns, name)
  for _, prefix in ipairs(patterns.prefixes) do
    if name:sub(1, #prefix) == prefix then return true end
  end
  return patterns.names[name]
end

return { covers = covers }
