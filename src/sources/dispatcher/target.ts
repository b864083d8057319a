// Finds the Route that a rule of a Dispatcher names, and the rules by which that Route serves pods.

import type { KIngress } from '../../api/kingress.ts';
import { REWRITE_ANNOTATION, STRAYS_ANNOTATION } from '../../api/names.ts';
import { invalid, type Problem, quote } from '../../api/problem.ts';
import type { Inputs } from '../../inputs/inputs.ts';
import type { MountOptions, Rule } from '../../model/rule.ts';
import type { RulesOf } from '../../model/source.ts';
import type { RouteFinder } from '../knative-routes.ts';
import { readMountOptions, taggedName } from '../mount.ts';
import { fullHostOf } from './address.ts';
import type { Path } from './paths.ts';

const LABEL = /^[a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?$/;
/** A stripped prefix becomes part of cookies' names and paths. */
const STRIPPABLE = /^[A-Za-z0-9._~/-]+$/;

export interface TargetContext {
  readonly namespace: string;
  readonly inputs: Inputs;
  readonly routes: RouteFinder;
  readonly rulesOf: RulesOf;
}

export interface Target {
  readonly route: KIngress;
  /** There is one for each tag that a header can choose, and then one for the traffic split. */
  readonly rules: readonly Rule[];
}

export function findTarget({ spec, field }: Path, context: TargetContext): Target | { problem: Problem } {
  const { namespace, inputs, routes, rulesOf } = context;
  const name = spec.service.trim();
  const tag = spec.tag?.trim();
  if (!LABEL.test(name)) {
    const fix = `write the bare, lower-case name of a Knative Service or Route in "${namespace}"; no other namespace can be reached`;
    return { problem: invalid(`${field}.service`, `${quote(name)} is not a name`, fix) };
  }
  const id = `${namespace}/${name}`;
  const route = routes.byId(id);
  if (!route) return notFound(`${field}.service`, ...whyNoRoute(id, inputs));

  const host = fullHostOf({ namespace, name: tag ? taggedName(name, tag, inputs) : name }, inputs.installation);
  // Only a Route's own rules are taken, and none that leads on to another host, so no chain of Dispatchers can loop. The
  // test of the path leaves out ACME challenges, which are exempt from authorization.
  const rules = rulesOf(host).filter(
    ({ owner, match, delegated }) => owner === route.id && match.path === '/' && !delegated,
  );
  if (rules.length > 0) return { route, rules };
  if (!tag) return notFound(`${field}.service`, `Service "${id}" is not served on ${host}`, 'see its status');
  const fix = 'add that tag to its spec.traffic, or correct the tag';
  return notFound(`${field}.tag`, `Service "${id}" has no tag ${quote(tag)}`, fix);
}

function whyNoRoute(id: string, inputs: Inputs): [detail: string, fix: string] {
  const service = inputs.services.get(id);
  if (service?.dispatcher) return [`"${id}" is a Dispatcher`, 'name a Knative Service or Route, or copy its rules'];
  if (service?.knativeService && !service.placeholder) {
    return [`"${id}" is a revision`, `give it a tag, and name the Service "${service.knativeService}" with that tag`];
  }
  if (service && !service.placeholder) return [`"${id}" is a Kubernetes Service`, 'name a Knative Service or Route'];
  const fix = 'create it and let it become Ready under this ingress class, or correct the name';
  return [`no Knative Service or Route "${id}" is served`, fix];
}

function notFound(field: string, detail: string, fix: string): { problem: Problem } {
  return { problem: { reason: 'BackendNotFound', field, detail: `${detail}, so this path answers 503`, fix } };
}

/** Why the prefix of a rule cannot be stripped. */
export function stripProblem({ spec, match, field }: Path): Problem | undefined {
  if (!spec.stripPrefix || STRIPPABLE.test(match.path)) return undefined;
  const detail = `${quote(match.path)} cannot be stripped, so this path answers 503`;
  return invalid(`${field}.path`, detail, 'use letters, digits and "-_.~" in its segments, or remove stripPrefix');
}

/** A stripped prefix is a mount whose final slash is optional, and the target's annotations apply as on a shared host. */
export function mountOf({ spec, match, field }: Path, route: KIngress, problems: Problem[]): MountOptions | undefined {
  if (!spec.stripPrefix || match.path === '/') return undefined;
  const annotations = Object.fromEntries(
    [STRAYS_ANNOTATION, REWRITE_ANNOTATION].map((key) => [key, route.annotations[key] ?? '']),
  );
  const faults: Problem[] = [];
  const mount = readMountOptions({ strays: 'redirect', finalSlash: 'optional' }, match.path, annotations, faults);
  for (const fault of faults) {
    const detail = `in ${fault.field} of Service "${route.id}", ${fault.detail}`;
    problems.push({ ...fault, field: `${field}.service`, detail });
  }
  return mount;
}
