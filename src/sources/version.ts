import { hash } from 'node:crypto';
import type { Claim } from '../model/claim.ts';

/** A digest of what an object builds. The digest changes when the object is edited, or deleted and created again. */
export function versionOfClaims(generation: string, claims: readonly Claim[]): string {
  const built = claims.map(({ host, rules }) => [host, rules.map(({ fingerprint }) => fingerprint)]);
  return hash('sha256', JSON.stringify([generation, built]), 'base64url').slice(0, 16);
}
