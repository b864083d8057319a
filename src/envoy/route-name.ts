// A route's name leads back to its YAML, and is also the stamp by which a probe learns what a gateway serves. Lua reads
// the probe hash and the mount from it too: as route metadata, they would make a table larger and slower to rebuild.
import type { Rule } from '../routing/rule.ts';

/** `shop/cart/spec.rules[1].http.paths[0]#FINGERPRINT@HASH/shop/cart` */
export function routeName({ owner, field, fingerprint, probeHash, mount, rejected }: Rule): string {
  const prefix = mount?.rewriteResponses ? mount.prefix : '';
  // Only the replica that configures a gateway hears its refusals. The mark tells the one that writes status.
  const mark = rejected ? `!${rejected.probeHash}:${Buffer.from(rejected.message).toString('base64url')}` : '';
  return `${owner}/${field}#${fingerprint}@${probeHash}${prefix}${mark}`;
}

/** Lua expressions for a filter's `handle`. Each is nil where the route has none. */
export const LUA_PROBE_HASH = 'handle:streamInfo():routeName():match("#[^@]*@(%x+)")';
export const LUA_MOUNT_PREFIX = 'handle:streamInfo():routeName():match("#[^@]*@%x+(/[^!]*)")';

/** What a gateway said when it refused the generation with this hash, if the name tells of that. */
export function rejectionIn(name: string, probeHash: string): string | undefined {
  const encoded = name.split(`!${probeHash}:`)[1];
  return encoded === undefined ? undefined : Buffer.from(encoded, 'base64url').toString();
}
