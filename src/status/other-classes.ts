// Another ingress knows nothing of our policies. It may serve a Service itself, or pass requests on to our cluster-local
// listener, where they count as a pod's. Nothing here can stop that, so it is found and reported.

import type { KIngress, PathSpec } from '../api/kingress.ts';
import type { Problem } from '../api/problem.ts';
import { normalizeHost } from '../config/scalars.ts';
import type { Inputs } from '../inputs/inputs.ts';
import type { RulesOf } from '../model/claim.ts';
import { Collection, Index, Readers } from '../model/collection.ts';
import { isPrivateHost } from '../model/privacy.ts';
import { restrictsAccess } from '../settings/policy.ts';
import {
  type ChoiceContext,
  leadsToSolver,
  misplacedLabels,
  policiesNamedFor,
} from '../sources/kingress/policy-choice.ts';
import type { KIngressSource, OtherIngress } from '../sources/kingress/source.ts';
import type { RouteFinder } from '../sources/knative-routes.ts';
import { isExempt, originOfEnforced, originOfPolicy, selectsNamespace } from '../sources/policies.ts';

/** A KIngress of another class, and what it gets around. */
interface Bypass {
  readonly id: string;
  readonly ingressClass: string | undefined;
  /** The origins of ServicePolicies. */
  readonly policies: readonly string[];
  /** The operator's settings, such as `enforced-policies[0]`. */
  readonly settings: readonly string[];
}

const SHOWN = 5;

export class Bypasses {
  readonly #found = new Collection<Bypass>();
  readonly #byPolicy = new Index(this.#found, ({ policies }) => policies);
  /** Most KIngresses get around no setting, and whoever reads these does not depend on the others. */
  readonly ofSettings = new Collection<Bypass>();
  readonly #readers = new Readers();
  readonly #source: KIngressSource;

  constructor(source: KIngressSource) {
    this.#source = source;
    source.others.onChange((id) => this.#readers.invalidate(id));
  }

  ofPolicy(origin: string): readonly Bypass[] {
    return this.#byPolicy.get(origin);
  }

  /** This is called once the table has settled. */
  *update(rulesOf: RulesOf, inputs: Inputs): Generator<void> {
    const { others, routes } = this.#source;
    for (const id of this.#readers.takeStale()) {
      const other = others.peek(id);
      if (!other) this.#readers.dispose(id);
      const bypass = other && this.#readers.run(id, () => bypassBy(other, routes, rulesOf, inputs));
      this.#found.set(id, bypass?.policies.length ? bypass : undefined);
      this.ofSettings.set(id, bypass?.settings.length ? bypass : undefined);
      yield;
    }
  }
}

/** The text stays the same when a sixth KIngress follows, so that it raises no further Event. */
export function bypassProblem(bypasses: readonly Bypass[]): Problem {
  const named = bypasses.map(({ id, ingressClass }) => `"${id}" (class ${ingressClass ?? 'not set'})`).sort();
  const list = named.slice(0, SHOWN).join(', ') + (named.length > SHOWN ? ' and more' : '');
  return {
    reason: 'OtherIngressClass',
    detail: `another ingress gets around it, by the KIngress ${list}`,
    fix: "give the Service or DomainMapping of that name net-portico's ingress class",
  };
}

function bypassBy({ kingress, ingressClass }: OtherIngress, routes: RouteFinder, rulesOf: RulesOf, inputs: Inputs) {
  const context = { kingress, routes, inputs };
  const rules = kingress.spec.rules
    .map((rule) => ({ ...rule, paths: (rule.http?.paths ?? []).filter((path) => !leadsToSolver(path, context)) }))
    .filter(({ paths }) => paths.length > 0);
  const paths = inputs.policyCensus.live.anyExists ? rules.flatMap((rule) => rule.paths) : [];
  const publicRules = rules.filter(({ visibility }) => visibility === 'ExternalIP');
  const publicHosts = publicRules.length > 0 ? publicRules.flatMap(({ hosts }) => hosts.map(normalizeHost)) : undefined;
  return {
    id: kingress.id,
    ingressClass,
    policies: [...new Set(paths.flatMap((path) => policiesOn(path, rulesOf, context)))].sort(),
    settings: rules.length > 0 ? [...bypassedSettings(kingress, ingressClass, publicHosts, inputs)] : [],
  };
}

function policiesOn(path: PathSpec, rulesOf: RulesOf, context: ChoiceContext): string[] {
  const { namespace } = context.kingress;
  const named = [...policiesNamedFor(path, '', context), ...misplacedLabels(path, context)];
  const { services, installation } = context.inputs;
  const hostsBehind = path.splits.flatMap(({ serviceName }) => {
    const name = serviceName.trim();
    if (services.get(`${namespace}/${name}`)?.externalName === undefined) return [];
    return normalizeHost(path.rewriteHost) || `${name}.${namespace}.svc.${installation.clusterDomain}`;
  });
  const behind = hostsBehind
    .flatMap(rulesOf)
    .flatMap(({ service }) => service.policies ?? [])
    // A policy that holds for pods still checks such a request, but sees the other gateway's address.
    .filter(({ enforced, clusterLocal, sourceRanges }) => !enforced && (!clusterLocal || sourceRanges));
  return [
    ...named.flatMap(({ name }) => (name ? originOfPolicy(`${namespace}/${name}`) : [])),
    ...behind.map(({ origin }) => origin),
  ];
}

/** `publicHosts` is undefined for a KIngress that serves only pods. */
function* bypassedSettings(
  { namespace, labels }: KIngress,
  ingressClass: string | undefined,
  publicHosts: readonly string[] | undefined,
  inputs: Inputs,
): Iterable<string> {
  const { settings } = inputs;
  for (const [index, { namespaceSelector, spec }] of settings['enforced-policies'].entries()) {
    const applies = restrictsAccess(spec) && (publicHosts || spec.clusterLocal);
    if (applies && selectsNamespace(namespaceSelector, namespace, inputs) !== false) yield originOfEnforced(index);
  }
  if (!publicHosts) return;
  const required = settings['require-policy'];
  if (required && selectsNamespace(required, namespace, inputs) !== false) yield 'require-policy';
  if (publicHosts.some((host) => isPrivateHost(host, settings))) yield 'private-domains';
  // The plugin that we shadow has the same settings for authorization.
  const isShadowed = ingressClass !== undefined && ingressClass === settings['shadow-ingress-class'];
  if (settings['extauthz-host'] && !isShadowed && !isExempt(namespace, [labels], inputs)) yield 'extauthz-host';
}
