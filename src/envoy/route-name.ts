// A route's name leads back to its YAML, and is also the stamp by which a probe learns what a gateway serves.
import type { Rule } from '../routing/rule.ts';

export function routeName({ owner, field, fingerprint, rejected }: Rule): string {
  // Only the replica that configures a gateway hears its refusals. The mark tells the one that writes status.
  const mark = rejected ? `!${rejected.probeHash}:${Buffer.from(rejected.message).toString('base64url')}` : '';
  return `${owner}/${field}#${fingerprint}${mark}`;
}

/** What a gateway said when it refused the generation with this hash, if the name tells of that. */
export function rejectionIn(name: string, probeHash: string): string | undefined {
  const encoded = name.split(`!${probeHash}:`)[1];
  return encoded === undefined ? undefined : Buffer.from(encoded, 'base64url').toString();
}
