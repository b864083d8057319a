// Watches lag each other, so a new generation may name a Service or Secret that has not been seen yet, or a
// Service whose endpoints have not. Until it can be served, each of its keys falls back on what an earlier
// generation said for that same key.
import type { KIngress } from '../objects/kingress.ts';
import type { Visibility } from '../objects/kingress-spec.ts';
import { normalizeHost } from '../settings/hostname.ts';
import { type Action, type PathRef, resolveActions } from './action.ts';
import { exceededLimit } from './limits.ts';
import { ANY_HOST, keyOf } from './rule.ts';
import { readMatch } from './validation.ts';
import type { World } from './world.ts';

const REMEMBERED_GENERATIONS = 8;

/** The earlier generations of `next`, newest first. The oldest is never forgotten: it was the last to be Ready. */
export function remember(earlier: readonly KIngress[], previous: KIngress | undefined, next: KIngress) {
  if (previous?.uid !== next.uid) return [];
  if (previous.hash === next.hash || previous.malformed.length > 0 || exceededLimit(previous.spec)) return earlier;
  const all = [previous, ...earlier];
  return all.length > REMEMBERED_GENERATIONS ? all.toSpliced(-2, 1) : all;
}

function hostsOf({ hosts }: { hosts: readonly string[] }): string[] {
  return hosts.length === 0 ? [ANY_HOST] : hosts.map(normalizeHost);
}

interface Key {
  readonly host: string;
  readonly visibility: Visibility;
  readonly path: PathRef;
}

export class History {
  /** Set once `untilEndpoints` has held a path back. */
  waiting: string | undefined;
  readonly #generations: readonly KIngress[];
  #paths: Map<string, PathRef>[] | undefined;

  constructor(generations: readonly KIngress[]) {
    this.#generations = generations;
  }

  /** The newest earlier answer for a key that can still be served. */
  actionsFor(host: string, visibility: Visibility, path: PathRef, world: World): Action[] | undefined {
    const answers = this.#answers({ host, visibility, path }, world);
    return answers.find((actions) => !withoutEndpoints(actions, world)) ?? answers[0];
  }

  /** An earlier answer that has endpoints, for as long as the present one has none. */
  untilEndpoints(present: readonly Action[], key: Key, world: World): Action[] | undefined {
    const service = this.#generations.length > 0 && withoutEndpoints(present, world);
    if (!service) return undefined;
    const earlier = this.#answers(key, world).find((actions) => !withoutEndpoints(actions, world));
    if (earlier)
      this.waiting ??= `${key.path.field}: Service "${service}" has no endpoints; an earlier generation serves`;
    return earlier;
  }

  /** Newest first. A generation without the key ends the search. */
  #answers({ host, visibility, path }: Key, world: World): Action[][] {
    this.#paths ??= this.#generations.map(pathsByKey);
    const key = keyOf(host, { visibility, ...path.match });
    const answers: Action[][] = [];
    // A stand-in for a path that leads through the gateway must be no target either, or it would become its own.
    let inlined = resolveActions(path, world).actions.some((action) => action.inlined);
    for (const paths of this.#paths) {
      const earlier = paths.get(key);
      if (!earlier) break;
      // Labels and annotations are not part of a generation: the present ones apply.
      const kingress = { ...path.kingress, hash: earlier.kingress.hash };
      const { actions, problems } = resolveActions({ ...earlier, kingress }, world);
      inlined ||= actions.some((action) => action.inlined);
      if (problems.length === 0) answers.push(actions.map((action) => ({ ...action, inlined })));
    }
    return answers;
  }

  /** The names of the Secrets that earlier generations gave a host. */
  secretsFor(host: string): string[] {
    return this.#generations.flatMap(({ spec }) =>
      spec.tls.filter((tls) => hostsOf(tls).includes(host)).map(({ secretName }) => secretName.trim()),
    );
  }
}

/** The first Service that would get requests and has nowhere to send them. */
function withoutEndpoints(actions: readonly Action[], world: World): string | undefined {
  return actions
    .flatMap(({ splits }) => splits)
    .flatMap(({ backend, weight }) =>
      backend && weight > 0 && 'service' in backend.target ? backend.target.service : [],
    )
    .find((service) => !world.hasEndpoints(service));
}

function pathsByKey(kingress: KIngress): Map<string, PathRef> {
  const paths = new Map<string, PathRef>();
  for (const rule of kingress.spec.rules) {
    for (const spec of rule.http?.paths ?? []) {
      const match = readMatch(spec, '', []);
      if (!match) continue;
      for (const host of hostsOf(rule)) {
        const key = keyOf(host, { visibility: rule.visibility, ...match });
        if (!paths.has(key)) paths.set(key, { kingress, spec, match, field: '' });
      }
    }
  }
  return paths;
}

/** Stands in for a generation that is refused whole: the one before it, less the hosts and paths that are now gone. */
export function survivingPart(earlier: KIngress, refused: KIngress): KIngress {
  const present = { ...refused, hash: earlier.hash, spec: earlier.spec };
  if (refused.malformed.length > 0) return present;

  const pathsOf = new Map<string, Set<string>[]>();
  for (const rule of refused.spec.rules) {
    const paths = new Set(rule.http?.paths.map(({ path }) => path));
    for (const host of hostsOf(rule)) {
      const key = `${rule.visibility} ${host}`;
      const lists = pathsOf.get(key) ?? [];
      pathsOf.set(key, lists);
      lists.push(paths);
    }
  }
  const rules = earlier.spec.rules.flatMap((rule) =>
    hostsOf(rule).flatMap((host) => {
      const lists = pathsOf.get(`${rule.visibility} ${host}`) ?? [];
      const paths = (rule.http?.paths ?? []).filter(({ path }) => lists.some((list) => list.has(path)));
      return paths.length > 0 ? [{ ...rule, hosts: host === ANY_HOST ? [] : [host], http: { paths } }] : [];
    }),
  );
  return { ...present, spec: { ...earlier.spec, rules } };
}
