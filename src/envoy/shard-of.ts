// Which shard has the routes of a host or a mount. shard-of.lua must come to the same result.

import { SHARD_HEADER } from './headers.ts';
import { luaModule } from './lua/builder.ts';

const MODULUS = 1_000_003;

export const SHARD_OF = luaModule(new URL('shard-of.lua', import.meta.url), { MODULUS });
/** With this, a script sends a request of a shared host to the route of another path, on any layout. */
export const REROUTE = luaModule(new URL('reroute.lua', import.meta.url), { SHARD_HEADER }, [SHARD_OF]);

/** A sum does not depend on order, so /shop/cart shares a shard with cart.shop and all that Service's other hosts. */
export function shardOf(words: readonly string[], count: number): number {
  const hashOf = (word: string) => Buffer.from(word).reduce((sum, byte) => (sum * 131 + byte) % MODULUS, 0);
  return words.reduce((sum, word) => sum + hashOf(word), 0) % count;
}
