import type { Spec } from '../objects/kingress-spec.ts';
import type { Problem } from '../objects/problem.ts';

/** Per KIngress. Splits and header bytes count once for each host of their rule. A Route with 300 tags stays below all of them. */
const LIMITS = {
  hosts: 2000,
  paths: 2000,
  'host and path pairs': 10_000,
  splits: 10_000,
  'header bytes': 1024 * 1024,
};

export const PATH_LIMITS = { pathBytes: 1024, splits: 1000, headers: 64, headerBytes: 8000 };

export function exceededLimit(spec: Spec): Problem | undefined {
  const used = { hosts: 0, paths: 0, 'host and path pairs': 0, splits: 0, 'header bytes': 0 };
  for (const { hosts, http } of spec.rules) {
    const paths = http?.paths ?? [];
    // A gateway may hold a rule once for each of its hosts, and a path's headers once for each of its splits.
    const copies = Math.max(hosts.length, 1);
    used.hosts += hosts.length;
    used.paths += paths.length;
    used['host and path pairs'] += copies * paths.length;
    for (const { headers, appendHeaders, splits } of paths) {
      const matched = bytesOf(Object.entries(headers).map(([name, { exact }]) => [name, exact]));
      const common = bytesOf(Object.entries(appendHeaders)) * splits.length;
      const own = bytesOf(splits.flatMap((split) => Object.entries(split.appendHeaders)));
      used.splits += copies * splits.length;
      used['header bytes'] += copies * (matched + common + own);
    }
  }
  used.hosts = Math.max(
    used.hosts,
    spec.tls.reduce((sum, { hosts }) => sum + hosts.length, 0),
  );

  const amounts = new Map(Object.entries(used));
  for (const [what, limit] of Object.entries(LIMITS)) {
    if ((amounts.get(what) ?? 0) <= limit) continue;
    return {
      reason: 'LimitExceeded',
      field: 'spec.rules',
      detail: `more than the limit of ${limit} ${what} in one KIngress`,
      fix: 'spread them over several KIngresses',
    };
  }
  return undefined;
}

function bytesOf(headers: readonly (readonly [name: string, value: string])[]): number {
  return headers.reduce((sum, [name, value]) => sum + Buffer.byteLength(name) + Buffer.byteLength(value), 0);
}
