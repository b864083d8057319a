// Every Lua filter is made here, from `.lua` files that stand beside the TypeScript that uses them.
//
// A file is an ordinary Lua module, which others `require` by its name. A filter's script is a module that returns
// `onRequest`, `onResponse` or both. If one of them raises an error, run.lua refuses the request.
import { readFileSync } from 'node:fs';
import { basename } from 'node:path';
import type { JsonObject, JsonValue } from '@bufbuild/protobuf';
import { LuaPerRouteSchema, LuaSchema } from '../../generated/envoy/extensions/filters/http/lua/v3/lua_pb.js';
import { METADATA, SCHEME_HEADER } from '../headers.ts';
import { extension, inlineText, pack } from '../wire.ts';

export interface LuaModule {
  readonly name: string;
  readonly source: string;
  /** The file gets those that it declares in lines that begin with `-- luacheck: read globals`, as data. */
  readonly constants?: JsonObject;
  readonly requires?: readonly LuaModule[];
}

export function luaModule(file: URL, constants: JsonObject = {}, requires: readonly LuaModule[] = []): LuaModule {
  return { name: basename(file.pathname, '.lua'), source: readFileSync(file, 'utf8'), constants, requires };
}

export const HELPERS = luaModule(new URL('helpers.lua', import.meta.url), { METADATA, SCHEME_HEADER });
const RUN = luaModule(new URL('run.lua', import.meta.url));

interface FilterOptions {
  /**
   * With a name, the script runs only on the routes that ask for it with `runScript`. During an upgrade the routes of
   * one release meet the filters of another, so neither this name nor the filter's may change.
   */
  readonly scriptName?: string;
  readonly clearRouteCache?: boolean;
}

/** Without a script, the filter does nothing except on the routes that bring their own. */
export function luaFilter(name: string, script: LuaModule | undefined, options: FilterOptions = {}) {
  const { scriptName, clearRouteCache = false } = options;
  const code = script && inlineText(bundle(script));
  return extension(name, LuaSchema, {
    ...(code && (scriptName ? { sourceCodes: { [scriptName]: code } } : { defaultSourceCode: code })),
    clearRouteCache,
    // Without the id, each certificate's filter chain would have a Lua VM of its own on every thread.
    sharedVmId: code && name,
  });
}

/** A route's settings that run a filter's script. What tenants write goes into `filterContext`, never into a script. */
export function runScript(scriptName: string, filterContext?: JsonObject) {
  return pack(LuaPerRouteSchema, { override: { case: 'name', value: scriptName }, filterContext });
}

/** A route's settings that bring a script of their own. */
export function runOwnScript(script: LuaModule) {
  return pack(LuaPerRouteSchema, { override: { case: 'sourceCode', value: inlineText(bundle(script)) } });
}

/** A constant in which a script looks names up. */
export function luaSet(names: readonly string[]): JsonObject {
  return Object.fromEntries(names.map((name) => [name, true]));
}

function bundle(script: LuaModule): string {
  const run = { ...RUN, constants: { METADATA, SCRIPT: script.name }, requires: [script] };
  return [...new Set(inLoadOrder(run))].map(loadStatement).join('\n');
}

function inLoadOrder(module: LuaModule): LuaModule[] {
  return [...(module.requires ?? []).flatMap(inLoadOrder), module];
}

/** Each file is a chunk of its own, so an error names the file and the line. Its constants are its arguments. */
function loadStatement({ name, source, constants = {} }: LuaModule): string {
  const names = [...source.matchAll(/^-- luacheck: read globals (.+)$/gm)].flatMap(([, line = '']) => line.split(' '));
  const values = names.map((each) => {
    const value = constants[each];
    if (value === undefined) throw new Error(`${name}.lua declares the constant ${each}, but is not given it`);
    return literal(value);
  });
  const chunk = `[====[${names.length > 0 ? `local ${names} = ...; ` : ''}${source}]====]`;
  return `package.loaded[${literal(name)}] = assert(loadstring(${chunk}, ${literal(`@${name}.lua`)}))(${values})`;
}

function literal(value: JsonValue): string {
  if (typeof value === 'string') return `"${value.replace(/["\\]|[^ -~]+/g, decimalEscapes)}"`;
  if (Array.isArray(value)) return `{${value.map(literal)}}`;
  if (value === null) return 'nil';
  if (typeof value !== 'object') return String(value);
  return `{${Object.entries(value).map(([key, each]) => `[${literal(key)}]=${literal(each)}`)}}`;
}

function decimalEscapes(text: string): string {
  return Array.from(Buffer.from(text), (byte) => `\\${String(byte).padStart(3, '0')}`).join('');
}
