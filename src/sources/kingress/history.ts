// Watches lag each other, so a new generation may name a Service or Secret that has not been seen yet, or a Service
// whose endpoints have not. Until it can be served, each of its keys falls back on what an earlier generation said for
// that same key. For example:
//
//   generation 1:  /cart -> cart-1    /pay -> pay-1
//   generation 2:  /cart -> cart-2    /pay -> pay-2, which has no endpoints yet
//
// /cart goes to cart-2 at once, and generation 1's /cart is forgotten: if cart-2 loses its endpoints later, /cart
// answers 503. /pay stays with pay-1 until pay-2 has endpoints, and the rule that serves it meanwhile is called a
// stand-in. So all that is still needed of generation 1 is its /pay.

import type { PathSpec, RuleSpec, Spec } from '../../api/kingress.ts';
import { groupBy } from '../../api/manifest.ts';
import { normalizeHost } from '../../config/scalars.ts';
import { ruleKey } from '../../model/keys.ts';
import { ANY_HOST, backendsOf, type DraftRule, type Match } from '../../model/rule.ts';
import { MAX_PAIRS } from '../limits.ts';
import { type Path, type ResolvedPath, readMatch, resolvePath } from './path.ts';
import type { PlanningContext } from './plan.ts';

export interface Generation {
  /** Knative's probe hash of the whole spec, although only a part of that spec may be left here. */
  readonly hash: string;
  readonly spec: Spec;
}

/** The earlier generations of one KIngress, newest first, during one planning. It notes what is still needed of them. */
export class History {
  /** Why an earlier generation still serves a path that has no fault. */
  waiting: string | undefined;
  readonly #generations: readonly Generation[];
  readonly #context: PlanningContext;
  readonly #neededKeys = new Set<string>();
  readonly #neededTlsHosts = new Set<string>();
  #pathsByKey: Map<string, KeyedPath>[] | undefined;
  #secretsByHost: Map<string, { name: string }[]> | undefined;

  constructor(generations: readonly Generation[], context: PlanningContext) {
    this.#generations = generations;
    this.#context = context;
  }

  /** Returns the rules that serve a path in the place of the present ones, if those cannot serve yet. */
  standIn(host: string, path: Path, present: ResolvedPath): readonly DraftRule[] | undefined {
    if (this.#generations.length === 0) return undefined;
    const { endpoints } = this.#context.inputs;
    const broken = present.problems.length > 0;
    const idleService = broken ? undefined : endpoints.firstWithout(backendsOf(present.rules));
    if (!broken && !idleService) return undefined;

    const key = ruleKey(host, path.match);
    this.#neededKeys.add(key);
    const answers = this.#answers(key, path, present);
    const withEndpoints = answers.find((rules) => !endpoints.firstWithout(backendsOf(rules)));
    if (broken) return withEndpoints ?? answers[0];
    if (withEndpoints) {
      this.waiting ??= `${path.field}: Service "${idleService}" has no endpoints; an earlier generation serves`;
    }
    return withEndpoints;
  }

  /** The names of the Secrets that earlier generations gave these hosts, while the present Secret cannot serve. */
  standInSecrets(hosts: readonly string[], presentSecret: string): string[] {
    const { kingress, inputs } = this.#context;
    this.#secretsByHost ??= groupBy(
      this.#generations
        .flatMap(({ spec }) => spec.tls)
        .flatMap((entry) => hostsOf(entry).map((host) => ({ host, name: entry.secretName.trim() }))),
      ({ host }) => host,
    );
    const names = hosts
      .flatMap((host) => this.#secretsByHost?.get(host) ?? [])
      .map(({ name }) => name)
      .filter((name) => name !== presentSecret);
    if (names.length === 0 || inputs.secret(`${kingress.namespace}/${presentSecret}`).pair) return [];
    for (const host of hosts) this.#neededTlsHosts.add(host);
    return names;
  }

  /** Returns the earlier generations, cut down to the paths and `tls` hosts that the present one cannot serve yet. */
  stillNeeded(): Generation[] {
    if (this.#neededKeys.size + this.#neededTlsHosts.size === 0) return [];
    return this.#generations.flatMap(({ hash, spec }) => {
      const { rules } = restrict(spec, ({ key }) => this.#neededKeys.has(key));
      const tls = spec.tls
        .map((entry) => ({ ...entry, hosts: hostsOf(entry).filter((host) => this.#neededTlsHosts.has(host)) }))
        .filter(({ hosts }) => hosts.length > 0);
      return rules.length + tls.length > 0 ? [{ hash, spec: { ...spec, rules, tls } }] : [];
    });
  }

  /** What each earlier generation would do with a key, newest first. A generation without the key ends the search. */
  #answers(key: string, path: Path, present: ResolvedPath): (readonly DraftRule[])[] {
    this.#pathsByKey ??= this.#generations.map(({ spec }) => {
      // Of two paths with one key the first counts, and a Map keeps the last.
      return new Map([...keyedPaths(spec)].reverse().map((each) => [each.key, each]));
    });
    const answers: DraftRule[][] = [];
    // If this path follows a placeholder, its stand-ins count as delegated too. Nothing delegates to a delegated rule,
    // which keeps the path from resolving to its own stand-in.
    let delegated = present.rules.some((rule) => rule.delegated);
    for (const [index, { hash }] of this.#generations.entries()) {
      const earlier = this.#pathsByKey[index]?.get(key);
      if (!earlier) break;
      // Labels and annotations are not part of a generation, so the present ones apply.
      const { rules, problems } = resolvePath({ ...path, spec: earlier.spec, probeHash: hash }, this.#context);
      delegated ||= rules.some((rule) => rule.delegated);
      if (problems.length === 0) answers.push(rules.map((rule) => ({ ...rule, delegated })));
    }
    return answers;
  }
}

/** A spec that is over its limits may have millions of keys. Only this many are looked at. */
const MAX_KEYS = 5 * MAX_PAIRS;

interface KeyedPath {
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

function* keyedPaths({ rules }: Spec): Iterable<KeyedPath> {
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
  const kept = [...keyedPaths(spec)].filter(keep);
  const rules: RuleSpec[] = [];
  for (const ofRule of groupBy(kept, ({ ruleIndex }) => String(ruleIndex)).values()) {
    const { visibility } = ofRule[0].match;
    let last: RuleSpec | undefined;
    for (const [host, ofHost] of groupBy(ofRule, (each) => each.host)) {
      const paths = ofHost.map((each) => each.spec);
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
