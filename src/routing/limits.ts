import type { Spec } from '../objects/kingress-spec.ts';
import type { Problem } from '../objects/problem.ts';

/** Per KIngress. A Route with 300 tags stays below all of them. */
export const LIMITS = {
  hosts: 2000,
  paths: 2000,
  'host and path pairs': 10_000,
  splits: 10_000,
  'header bytes': 512 * 1024,
};

export const PATH_LIMITS = { pathBytes: 1024, splits: 1000, headers: 64, headerBytes: 8000 };

export function exceededLimit(spec: Spec): Problem | undefined {
  const used = { hosts: 0, paths: 0, 'host and path pairs': 0, splits: 0, 'header bytes': 0 };
  const count = (name: string, value: string) => {
    used['header bytes'] += Buffer.byteLength(name) + Buffer.byteLength(value);
  };
  for (const { hosts, http } of spec.rules) {
    const paths = http?.paths ?? [];
    used.hosts += hosts.length;
    used.paths += paths.length;
    used['host and path pairs'] += hosts.length * paths.length;
    for (const path of paths) {
      used.splits += path.splits.length;
      for (const [name, { exact }] of Object.entries(path.headers)) count(name, exact);
      for (const split of path.splits) {
        // The gateway holds a path's headers once for each of its splits.
        for (const [name, value] of Object.entries({ ...path.appendHeaders, ...split.appendHeaders }))
          count(name, value);
        if (used['header bytes'] > LIMITS['header bytes']) break;
      }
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
