// A key is what owners compete for. Its text appears in messages, and its digest is stored in users' clusters, so the
// formats in this file must not change.
import { hash } from 'node:crypto';
import type { Match, Visibility } from './rule.ts';

export function ruleKey(host: string, { visibility, path, headers }: Omit<Match, 'pathType'>): string {
  const matches = headers.map(([name, value]) => ` [${name}: ${JSON.stringify(value)}]`).join('');
  return `${host}${path}${matches}${visibility === 'ClusterLocal' ? ' (cluster-local)' : ''}`;
}

export function mountKey(host: string, prefix: string): string {
  return `mount ${host}${prefix}/`;
}

export function certificateKey(host: string, visibility: Visibility): string {
  return `certificate of ${ruleKey(host, { visibility, path: '', headers: [] })}`;
}

export function keyDigest(key: string): string {
  return hash('sha256', key, 'base64url').slice(0, 10);
}

/** Whether the status of an owner records that it holds a key. */
export type IsRecorded = (owner: string, key: string) => boolean;
