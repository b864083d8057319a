import { isDeepStrictEqual } from 'node:util';
import { backendCluster, type ClusterOptions, loadAssignment } from '../envoy/cluster.ts';
import type { Resources } from '../envoy/resources.ts';
import type { Endpoints } from '../inputs/endpoints.ts';
import { ruleKey } from '../model/keys.ts';
import { type Backend, backendsOf, type Rule, type Section } from '../model/rule.ts';

/** A cluster and its endpoints for each backend, for as long as some section names it. */
export class BackendClusters {
  readonly #resources: Resources;
  readonly #endpoints: Endpoints;
  readonly #rulesBySection = new Map<string, readonly Rule[]>();
  readonly #uses = new Map<string, { backend: Backend; count: number }>();
  readonly #byService = new Map<string, readonly Backend[]>();
  #options: ClusterOptions = { preferIpv6: false, responseHeadersKb: 0 };

  constructor(resources: Resources, endpoints: Endpoints) {
    this.#resources = resources;
    this.#endpoints = endpoints;
  }

  /** This must be called before the first `apply`. */
  *configure(options: ClusterOptions): Generator<void> {
    if (isDeepStrictEqual(options, this.#options)) return;
    this.#options = options;
    for (const { backend } of this.#uses.values()) {
      this.#publish(backend);
      yield;
    }
  }

  /** Backends are released last, so that one which moves between sections keeps its cluster. */
  *apply(sections: readonly Section[]): Generator<void> {
    const replaced: (readonly Rule[])[] = [];
    for (const { host, mount, rules } of sections) {
      const key = mount === undefined ? host : host + mount;
      const former = this.#rulesBySection.get(key) ?? [];
      replaced.push(former);
      for (const { name } of backendsOf(withOtherProtection(former, rules))) this.#resources.announceProtection(name);
      for (const backend of backendsOf(rules)) this.#use(backend);
      if (rules.length > 0) this.#rulesBySection.set(key, rules);
      else this.#rulesBySection.delete(key);
      yield;
    }
    for (const rules of replaced) {
      for (const backend of backendsOf(rules)) this.#release(backend);
      yield;
    }
  }

  refreshEndpoints(service: string): void {
    for (const backend of this.#byService.get(service) ?? []) this.#publishEndpoints(backend);
  }

  #use(backend: Backend): void {
    const use = this.#uses.get(backend.name) ?? { backend, count: 0 };
    use.count++;
    if (use.count > 1) return;
    this.#uses.set(backend.name, use);
    const { target } = backend;
    if ('service' in target)
      this.#byService.set(target.service, (this.#byService.get(target.service) ?? []).concat(backend));
    this.#publish(backend);
  }

  #release({ name, target }: Backend): void {
    const use = this.#uses.get(name);
    if (!use) return;
    use.count--;
    if (use.count > 0) return;
    this.#uses.delete(name);
    this.#resources.delete('clusters', name);
    this.#resources.delete('endpoints', name);
    if (!('service' in target)) return;
    const others = this.#byService.get(target.service)?.filter((other) => other.name !== name) ?? [];
    if (others.length > 0) this.#byService.set(target.service, others);
    else this.#byService.delete(target.service);
  }

  #publish(backend: Backend): void {
    this.#publishEndpoints(backend);
    this.#resources.set('clusters', backend.name, backendCluster(backend, this.#options));
  }

  #publishEndpoints({ name, target }: Backend): void {
    if (!('service' in target)) return;
    const endpoints = this.#endpoints.of(target.service, target.portName, this.#options.preferIpv6);
    this.#resources.set('endpoints', name, loadAssignment(name, endpoints));
  }
}

/** The former rules of a section that are gone, or whose successors protect their Services otherwise. */
function withOtherProtection(former: readonly Rule[], present: readonly Rule[]): Rule[] {
  if (former.length === 0) return [];
  const protectionOf = ({ service }: Rule) => [service.policies, service.closed, service.skipAuthorization];
  const successors = new Map(present.map((rule) => [ruleKey('', rule.match), protectionOf(rule)]));
  return former.filter((rule) => !isDeepStrictEqual(protectionOf(rule), successors.get(ruleKey('', rule.match))));
}
