// Lists the keys of a KIngress's spec, and cuts a spec down to some of its keys.
import { ruleKey } from '../../model/keys.ts';
import type { Match } from '../../model/rule.ts';
import { ANY_HOST } from '../../model/rules.ts';
import type { PathSpec, Spec } from '../../objects/kingress-spec.ts';
import { normalizeHost } from '../../settings/hostname.ts';
import { MAX_PAIRS } from './limits.ts';
import { readMatch } from './path.ts';

/** A spec that is over its limits may have millions of keys. Only this many are looked at. */
const MAX_KEYS = 5 * MAX_PAIRS;

export interface KeyedPath {
  readonly key: string;
  readonly host: string;
  readonly spec: PathSpec;
  readonly match: Match;
  /** The position of its rule in the spec. */
  readonly ruleIndex: number;
}

export function hostsOf({ hosts }: { hosts: readonly string[] }): string[] {
  return hosts.length === 0 ? [ANY_HOST] : hosts.map(normalizeHost);
}

export function* keyedPaths({ rules }: Spec): Iterable<KeyedPath> {
  let count = 0;
  for (const [ruleIndex, rule] of rules.entries()) {
    const hosts = hostsOf(rule);
    for (const spec of rule.http?.paths ?? []) {
      const match = readMatch(spec, rule.visibility, '', []);
      if (!match) continue;
      for (const host of hosts) {
        if (++count > MAX_KEYS) return;
        yield { key: ruleKey(host, match), host, spec, match, ruleIndex };
      }
    }
  }
}

/** Returns the spec with only the keys that `keep` accepts. Hosts that are left with the same paths stay in one rule. */
export function restrict(spec: Spec, keep: (path: KeyedPath) => boolean): Spec {
  const kept = spec.rules.map(() => new Map<string, PathSpec[]>());
  for (const path of keyedPaths(spec)) {
    const byHost = kept[path.ruleIndex];
    if (!byHost || !keep(path)) continue;
    const paths = byHost.get(path.host);
    if (paths) paths.push(path.spec);
    else byHost.set(path.host, [path.spec]);
  }

  const rules: Spec['rules'] = [];
  for (const [index, { visibility }] of spec.rules.entries()) {
    let last: Spec['rules'][number] | undefined;
    for (const [host, paths] of kept[index] ?? []) {
      const lastPaths = last?.http?.paths;
      if (last && lastPaths?.length === paths.length && lastPaths.every((each, at) => each === paths[at])) {
        last.hosts.push(host);
      } else {
        last = { hosts: host === ANY_HOST ? [] : [host], visibility, http: { paths } };
        rules.push(last);
      }
    }
  }
  return { ...spec, rules };
}
