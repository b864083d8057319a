import { luaModule } from '../../envoy/lua/builder.ts';

/** What rewriting one response may take. A part is a URL, a parameter, a cookie or one of its attributes. */
const LIMITS = { parts: 4096, addedBytes: 128 * 1024 };

export const MOUNTS = luaModule(new URL('mounts.lua', import.meta.url), { LIMITS });
