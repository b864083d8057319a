-- Where a gateway keeps the budgets of rate limits.
--
-- Envoy's own buckets do not fit. A route's are refilled whenever its table changes, a filter's exist once for each
-- listener and certificate, and the clients of one Service push out those of all others.
--
-- A budget is one number: the time at which it is full again. Each request moves that time on. A full budget needs no
-- record, so its slot is free. A budget's digest chooses a row of slots, and it may be in any slot of that row.
-- All times are whole microseconds, which add up without rounding.
local bit = require("bit")
local ffi = require("ffi")
local shared_memory = require("shared-memory")

local ROWS, SLOTS_IN_ROW = 16384, 16
-- A worker reads the clock before its turn comes, so its time may be behind that of another.
local CLOCK_LAG = 1000000

local Slot = ffi.typeof("struct { uint64_t id, namespace; double full_at; }")
-- Clients and Services have rows of their own, so no number of clients can push out a Service's budget.
local Budgets = ffi.typeof("struct { uint64_t seed; $ of_clients[$][$], of_services[$][$]; }",
  Slot, ROWS, SLOTS_IN_ROW, ROWS, SLOTS_IN_ROW)
local withBudgets = shared_memory.open("BUDGETS", Budgets)

ffi.cdef("int getentropy(void *buffer, size_t length);")

-- The seed is secret, so that nobody can choose a name that has the row or the digest of another.
local SEED = withBudgets(function(budgets)
  if budgets.seed == 0 then assert(ffi.C.getentropy(budgets, ffi.sizeof("uint64_t")) == 0) end
  return budgets.seed
end)

local function digestOf(text)
  local digest = SEED
  for index = 1, #text do
    digest = bit.bxor(digest, text:byte(index)) * 0x9e3779b97f4a7c15ULL
    digest = bit.bxor(digest, bit.rshift(digest, 32))
  end
  return digest
end

local function slotsHeld(row, namespace)
  local count = 0
  for index = 0, SLOTS_IN_ROW - 1 do
    if row[index].namespace == namespace then count = count + 1 end
  end
  return count
end

-- The namespace that holds most of a row gives up a slot: that of its budget which would be full soonest.
local function slotToGiveUp(row, newcomer)
  local chosen, most = nil, 0
  for index = 0, SLOTS_IN_ROW - 1 do
    local slot = row[index]
    local held = slotsHeld(row, slot.namespace) + (slot.namespace == newcomer and 1 or 0)
    if held > most or (held == most and slot.full_at < chosen.full_at) then chosen, most = slot, held end
  end
  return chosen
end

local function slotFor(row, id, namespace, now)
  local free
  for index = 0, SLOTS_IN_ROW - 1 do
    if row[index].id == id then return row[index] end
    if row[index].full_at <= now then free = row[index] end
  end
  local slot = free or slotToGiveUp(row, namespace)
  slot.id, slot.namespace, slot.full_at = id, namespace, now
  return slot
end

local function takeRequest(budgets, budget, id, namespace, now, is_trial)
  local rows = budget.of_client and budgets.of_clients or budgets.of_services
  local slot = slotFor(rows[tonumber(id % ROWS)], id, namespace, now)
  local empty = now + budget.requests * budget.interval
  -- A clock that is set back must not lock a budget for that long.
  slot.full_at = math.min(math.max(slot.full_at, now), empty + CLOCK_LAG)
  local wait = slot.full_at + budget.interval - empty
  if wait > 0 then return wait end
  if not is_trial then slot.full_at = slot.full_at + budget.interval end
  return nil
end

-- Takes one request from a budget, which holds `requests` and regains one in each `interval`. If it has none left, this
-- function returns the time until it has. A trial has the same result, and takes nothing.
local function charge(budget, now, is_trial)
  return withBudgets(takeRequest, budget, digestOf(budget.key), digestOf(budget.namespace), now, is_trial)
end

return { charge = charge }
