-- Memory that all of a gateway's workers share, and that lasts as long as its process.
--
-- Each worker has a Lua VM of its own, and loses it when a filter changes. So the memory comes from the system, by
-- LuaJIT's foreign function interface, and a VM finds its address in an environment variable.
local ffi = require("ffi")

ffi.cdef([[
  void *mmap(void *address, size_t length, int protection, int flags, int file, long offset);
  int setenv(const char *name, const char *value, int overwrite);
  int pthread_mutex_init(void *mutex, const void *attributes);
  int pthread_mutex_lock(void *mutex);
  int pthread_mutex_unlock(void *mutex);
]])

local READ_AND_WRITE = 0x3
-- A gateway runs on macOS only under `dev`.
local PRIVATE_AND_ANONYMOUS = ffi.os == "Linux" and 0x22 or 0x1002
-- The mutex comes first. It is smaller than this on every system.
local MUTEX_BYTES = 128

-- The system fills these pages with zeros, and they take no memory until they are written.
local function allocate(variable, bytes)
  local start = ffi.C.mmap(nil, MUTEX_BYTES + bytes, READ_AND_WRITE, PRIVATE_AND_ANONYMOUS, -1, 0)
  local address = tonumber(ffi.cast("intptr_t", start))
  assert(address ~= -1 and ffi.C.pthread_mutex_init(start, nil) == 0, "there is no memory for " .. variable)
  assert(ffi.C.setenv(variable, string.format("%.0f", address), 1) == 0)
end

-- Returns a function that calls `use(pointer, ...)` while no other worker does, and gives back its result.
--
-- Call this while a script loads. Envoy first loads each script on its main thread alone, so the memory is allocated
-- only once. During an upgrade the scripts of two releases run in one process, so a changed type needs a new `name`.
local function open(name, ctype)
  local variable = "PORTICO_" .. name .. "_ADDRESS"
  if not os.getenv(variable) then allocate(variable, ffi.sizeof(ctype)) end
  local mutex = ffi.cast("char *", tonumber(os.getenv(variable)))
  local pointer = ffi.cast(ffi.typeof("$ *", ctype), mutex + MUTEX_BYTES)

  return function(use, ...)
    ffi.C.pthread_mutex_lock(mutex)
    local succeeded, result = pcall(use, pointer, ...)
    ffi.C.pthread_mutex_unlock(mutex)
    if not succeeded then error(result, 0) end
    return result
  end
end

return { open = open }
