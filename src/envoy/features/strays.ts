// Some requests belong to a mount although their path lies outside it:
//
// - A stray, such as /static/app.js from a page under /shop/cart/, is redirected to /shop/cart/static/app.js.
// - An inserted well-known path, such as /.well-known/openid-configuration/shop/cart, is served by the mount.
//
// A few stub routes on each shared host catch the candidates, and only those run the script. The script finds out
// whether a mount exists by having Envoy look up a path in it. If none does, it marks the request so that the stubs no
// longer match, and the request goes on to whatever would have had it. table/lookup.ts does the same in TypeScript.
//
// A Dispatcher's stripped prefixes differ in depth, and are few. So their host lists its rules in its metadata, and the
// script looks the page and the new path up in that list.
import { isDeepStrictEqual } from 'node:util';
import { LuaPerRouteSchema, LuaSchema } from '../../generated/envoy/extensions/filters/http/lua/v3/lua_pb.js';
import type { Rule } from '../../model/rule.ts';
import { isPublic } from '../../model/rules.ts';
import { redirectsStrays } from '../../model/stripped-prefixes.ts';
import {
  AUTHORIZATION_SERVER,
  insertedDocument,
  PROTECTED_RESOURCE,
  WELL_KNOWN_DOCUMENTS,
} from '../../model/well-known.ts';
import { LISTENER_HEADER, METADATA, SHARD_HEADER, STUBS_HEADER } from '../headers.ts';
import { type HeaderMatcher, headerAbsent, headerBegins, headerIs, headerPresent, routeMatch } from '../match.ts';
import { LUA_MOUNT_PREFIX } from '../route-name.ts';
import { LUA_SHARD_OF } from '../shards.ts';
import { inlineText, pack, plugin } from '../wire.ts';
import type { Feature, Route, SharedHostContext } from './feature.ts';

/** The filter's name is also the namespace of the route metadata that its script can read. */
const FILTER = 'portico.mounts';
const SCRIPT_NAME = 'stubs';
const STUB_NAMES = { document: 'well-known', unrouted: 'stray', root: 'stray-before-root' };
/** The access log reads this, to show the mount that a stray was sent to. */
export const STRAY_LOG_FORMAT = `%DYNAMIC_METADATA(${METADATA}:stray)%`;

// No user's text is part of this script. What it takes from a Referer is used only if it is the prefix of a mount.
const SCRIPT = `
${LUA_SHARD_OF}

-- Gives the request another path, and has Envoy forget the route that it chose.
local function set_path(handle, host, path)
  local headers = handle:headers()
  headers:replace(":path", path)
  local shard = host.shards > 0 and headers:get("${SHARD_HEADER}")
  if shard then
    headers:replace("${SHARD_HEADER}", (shard:gsub("%d+$", shard_of(path, 2, 47, host.depth, host.shards))))
  end
  handle:clearRouteCache()
end

-- Returns what is known of the mount, if a rule of that mount has the path below it. The route stays chosen. This works
-- once for a request: only the first call of metadata() makes Envoy choose a route, and later ones repeat its answer.
local function mount_for(handle, host, prefix, path)
  set_path(handle, host, prefix .. path)
  local metadata = handle:metadata()
  if (metadata:get("prefix") or ${LUA_MOUNT_PREFIX}) ~= prefix then return nil end
  return { keeps_prefix = metadata:get("keep"), strays = metadata:get("strays") or "unrouted" }
end

-- Splits a path after as many segments as a mount has.
local function split_prefix(path, depth)
  return path:match("^(" .. string.rep("/[%w_~-][%w._~-]*", depth) .. ")(.*)$")
end

local function serve_document(handle, host, target)
  local document, path, query = target:match("^(/[^/]+/[^/]+)([^?]*)(.*)$")
  local prefix, rest = split_prefix(path, host.depth)
  if not prefix or not (rest == "" or rest:find("^/")) then return false end
  local issuer_path = rest:gsub("/$", "")
  local inside = issuer_path .. document
  if document == "${PROTECTED_RESOURCE}" then inside = document .. path end
  if document == "${AUTHORIZATION_SERVER}" then inside = document .. issuer_path end
  local mount = mount_for(handle, host, prefix, inside .. query)
  -- An application that knows its base path has a resource's metadata at the very path that the client asked for.
  if mount and mount.keeps_prefix and document == "${PROTECTED_RESOURCE}" then
    handle:headers():replace(":path", target)
  end
  return mount ~= nil
end

local function canonical(authority)
  return (authority:lower():gsub(":80$", ""):gsub(":443$", ""))
end

local function referring_path(headers)
  local scheme, authority, path = (headers:get("referer") or ""):match("^(%a+)://([^/?#]*)([^?#]*)")
  if not scheme or not scheme:lower():find("^https?$") then return nil end
  if canonical(authority) ~= canonical(headers:get(":authority")) then return nil end
  return path
end

local function referring_prefix(headers, host)
  local prefix, rest = split_prefix(referring_path(headers) or "", host.depth)
  return prefix and (rest == "" or rest:find("^/")) and prefix
end

local function redirect(handle, prefix, target)
  handle:streamInfo():dynamicMetadata():set("${METADATA}", "stray", prefix)
  handle:stats():counter("strays"):inc()
  handle:respond({ [":status"] = "307", location = prefix .. target, ["cache-control"] = "no-store" }, "")
end

local function redirect_stray(handle, host, target, stub)
  local prefix = referring_prefix(handle:headers(), host)
  local mount = prefix and mount_for(handle, host, prefix, target)
  if not mount or mount.strays == "off" then return false end
  if stub == "${STUB_NAMES.root}" and mount.strays ~= "always" then return false end
  -- The mount's route stays chosen, so that the log names its Service. The path is the client's again.
  handle:headers():replace(":path", target)
  redirect(handle, prefix, target)
end

local function listed_rule_for(rules, headers, path)
  for _, rule in ipairs(rules) do
    local after = path:sub(#rule.path + 1, #rule.path + 1)
    local matches = path:sub(1, #rule.path) == rule.path and (not rule.segment or after == "" or after == "/")
    for name, value in pairs(rule.headers) do matches = matches and headers:get(name) == value end
    if matches then return rule end
  end
  return {}
end

local function redirect_listed_stray(handle, target, is_unrouted)
  local headers = handle:headers()
  local page = referring_path(headers)
  if not page then return end
  local rules = handle:virtualHost():metadata():get("rules")
  local path = target:match("^[^?]*")
  -- A redirect leads to a path of the list, and such a path is never redirected, so there can be no loop.
  if listed_rule_for(rules, headers, path).path then return end
  local prefix = listed_rule_for(rules, headers, page).prefix
  local rule = prefix and listed_rule_for(rules, headers, prefix .. path)
  if not rule or rule.prefix ~= prefix then return end
  if rule.strays == "always" or (is_unrouted and rule.strays == "unrouted") then redirect(handle, prefix, target) end
end

function envoy_on_request(handle)
  local headers, metadata = handle:headers(), handle:route():metadata()
  local host = { depth = metadata:get("depth"), shards = metadata:get("shards") }
  local target, stub = headers:get(":path"), handle:streamInfo():routeName()
  if not host.depth then
    local is_unrouted = stub == "${STUB_NAMES.unrouted}"
    redirect_listed_stray(handle, target, is_unrouted)
    if is_unrouted then
      headers:replace("${STUBS_HEADER}", "passed")
      handle:clearRouteCache()
    end
    return
  end
  headers:replace("${STUBS_HEADER}", "passed")
  if stub ~= "${STUB_NAMES.document}" then
    redirect_stray(handle, host, target, stub)
  elseif serve_document(handle, host, target) then
    return
  end
  set_path(handle, host, target)
end
`;

const RUN_SCRIPT = { [FILTER]: pack(LuaPerRouteSchema, { override: { case: 'name', value: SCRIPT_NAME } }) };
/** This puts the filter into a request's chain, and leaves it to a later route to run the script. */
const WITHOUT_SCRIPT = { [FILTER]: pack(LuaPerRouteSchema, { override: { case: 'disabled', value: true } }) };

const MAY_BE_STRAY: readonly HeaderMatcher[] = [headerPresent('referer'), headerAbsent(STUBS_HEADER)];

export const STRAYS: Feature = {
  filters() {
    const lua = { sourceCodes: { [SCRIPT_NAME]: inlineText(SCRIPT) }, clearRouteCache: false, sharedVmId: FILTER };
    return [{ ...plugin(FILTER, LuaSchema, lua), disabled: true }];
  },
  beforeShards: (hasMounts) => (hasMounts ? WITHOUT_SCRIPT : undefined),

  /** The name of a route tells the script of an ordinary mount. Only the others need metadata. */
  metadata({ mount }) {
    if (!mount || (mount.strip && mount.rewriteResponses && mount.strays === 'unrouted')) return undefined;
    return { [FILTER]: { prefix: mount.prefix, keep: !mount.strip, strays: mount.strays } };
  },

  sharedHostRoutes(rules, host) {
    const inFront = new Map<Rule | undefined, Route[]>();
    // A rule that is written for one of the inserted paths keeps it.
    const firstOther = rules.find((rule) => isPublic(rule) && !insertedDocument(rule.match.path));
    inFront.set(
      firstOther,
      WELL_KNOWN_DOCUMENTS.map((document) => documentStub(document, host)),
    );
    const add = (rule: Rule | undefined, route: Route) => inFront.set(rule, [...(inFront.get(rule) ?? []), route]);
    const mayBeStray = [...MAY_BE_STRAY, ...(host.authorizesMisses ? host.reservedPaths.flatMap(pathOutside) : [])];
    if (host.strays === 'always') {
      const roots = rules.filter((rule) => isPublic(rule) && rule.match.path === '/');
      for (const root of roots)
        add(root, stub(STUB_NAMES.root, '/', [...routeMatch(root.match).headers, ...mayBeStray], host));
    }
    if (host.strays !== 'off') add(undefined, stub(STUB_NAMES.unrouted, '/', mayBeStray, host));
    return inFront;
  },
};

/** What a host that is not shared needs, so that the strays of its stripped prefixes are redirected. */
export function listedStrays(rules: readonly Rule[]) {
  if (!redirectsStrays(rules, 'unrouted')) return undefined;
  const beforeRoot = redirectsStrays(rules, 'always');
  const listed: ListEntry[] = [];
  for (const entry of rules
    .filter(({ match }) => match.path !== '/')
    .map(listEntry)
    .reverse()) {
    if (!isRepeatedBy(entry, listed[0])) listed.unshift(entry);
  }
  return {
    metadata: { filterMetadata: { [FILTER]: { rules: listed } } },
    /** A `/` rule runs the script itself. Its requests are then served even while a gateway lacks the filter. */
    filterSettingsOf: ({ match }: Rule) => (beforeRoot && match.path === '/' ? RUN_SCRIPT : undefined),
    lastRoute: stub(STUB_NAMES.unrouted, '/', MAY_BE_STRAY),
  };
}

type ListEntry = ReturnType<typeof listEntry>;

function listEntry({ match, mount }: Rule) {
  return {
    path: match.path,
    segment: match.pathType === 'segment',
    headers: Object.fromEntries(isPublic({ match }) ? match.headers : [...match.headers, [LISTENER_HEADER, 'local']]),
    prefix: mount?.prefix ?? false,
    strays: mount?.strays ?? 'off',
  };
}

/** A target has a rule for each of its tags, and the script need not tell those apart. */
function isRepeatedBy({ headers, ...entry }: ListEntry, next: ListEntry | undefined): boolean {
  if (!next || !isDeepStrictEqual({ ...entry, headers: next.headers }, next)) return false;
  return Object.entries(next.headers).every(([name, value]) => headers[name] === value);
}

/** Envoy's `:path` includes the query. */
function pathOutside(prefix: string): HeaderMatcher[] {
  const inside = [headerIs(':path', prefix), ...['/', '?'].map((next) => headerBegins(':path', prefix + next))];
  return inside.map((matcher) => ({ ...matcher, invertMatch: true }));
}

function documentStub(document: string, host: SharedHostContext): Route {
  return stub(STUB_NAMES.document, `${document}/`, [headerAbsent(STUBS_HEADER)], host);
}

function stub(name: string, prefix: string, headers: readonly HeaderMatcher[], host?: SharedHostContext): Route {
  return {
    name,
    match: { pathSpecifier: { case: 'prefix', value: prefix }, headers: [...headers] },
    // Only a listener without the filter gets this far.
    action: { case: 'directResponse', value: { status: 404 } },
    ...(host && { metadata: { filterMetadata: { [FILTER]: { depth: host.depth, shards: host.shards } } } }),
    typedPerFilterConfig: RUN_SCRIPT,
  };
}
