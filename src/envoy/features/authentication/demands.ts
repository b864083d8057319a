// A route tells the scripts of authentication its demands in one text, with a key and a value on each line:
//
//   provider corp
//   audience cart
//   claim groups
//   value staff
//
// `provider` begins a demand, and `claim` an entry of its `allow`. As nested fields, the same would be slower for Envoy to
// load with every change of the table, and would be copied into Lua for every request.
import type { Authentication } from '../../../settings/policy/authentication.ts';

/** Each script is told only the fields that it reads. */
export type Demand = Pick<Authentication, 'provider'> & Partial<Authentication> & { readonly signIn?: boolean };

/** Each of Envoy's workers remembers the demands of this many bytes of text, and then starts afresh. */
const REMEMBERED_BYTES = 1024 * 1024;

export function demandsText(demands: readonly Demand[]): string {
  const lines = demands.flatMap(({ provider, signIn, publicPaths = [], audiences = [], allow = [] }) => [
    line('provider', provider),
    ...(signIn ? [line('sign-in', 'true')] : []),
    ...publicPaths.map((path) => line('public-path', path)),
    ...audiences.map((audience) => line('audience', audience)),
    ...allow.flatMap((entry) =>
      'claim' in entry
        ? [line('claim', entry.claim), ...entry.values.map((value) => line('value', value))]
        : [line('claim', '')],
    ),
  ]);
  return lines.join('');
}

/** A line break is encoded, so that no value can begin a line of its own. */
function line(key: string, value: string): string {
  return `${key} ${value.replace(/[%\n]/g, encodeURIComponent)}\n`;
}

/** `demandsOf` returns the demands of the request's route. Their `audiences` and `values` are sets. */
export const LUA_DEMANDS = `
local DECODED = { ["%25"] = "%", ["%0A"] = "\\n" }

local function parseDemands(text)
  local demands, demand, entry = {}, nil, nil
  for key, encoded in text:gmatch("([^ ]+) ([^\\n]*)\\n") do
    local value = encoded:gsub("%%%x%x", DECODED)
    if key == "provider" then
      demand = { provider = value, signIn = false, publicPaths = {}, audiences = {}, allow = {} }
      table.insert(demands, demand)
    elseif key == "sign-in" then
      demand.signIn = true
    elseif key == "public-path" then
      table.insert(demand.publicPaths, value)
    elseif key == "audience" then
      demand.audiences[value] = true
    elseif key == "claim" then
      entry = { claim = value, values = {} }
      table.insert(demand.allow, entry)
    elseif key == "value" then
      entry.values[value] = true
    else
      error("a demand has the unknown key " .. key)
    end
  end
  assert(#demands > 0, "the route has no demand")
  return demands
end

local demandsByText, rememberedBytes = {}, 0

local function demandsOf(context)
  local text = context:get("demands")
  if not demandsByText[text] then
    if rememberedBytes > ${REMEMBERED_BYTES} then demandsByText, rememberedBytes = {}, 0 end
    demandsByText[text], rememberedBytes = parseDemands(text), rememberedBytes + #text
  end
  return demandsByText[text]
end
`;
