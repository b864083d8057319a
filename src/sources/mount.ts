// Where a Route's target is mounted. KIngresses and the Route webhook both ask here, so their paths cannot differ.

import { type KIngress, ROUTE_LABEL } from '../api/kingress.ts';
import type { Labels } from '../api/manifest.ts';
import { MOUNT_ANNOTATION, PREFIX_ANNOTATION, REWRITE_ANNOTATION, STRAYS_ANNOTATION } from '../api/names.ts';
import { type Problem, quote } from '../api/problem.ts';
import { normalizeHost, parseBoolean } from '../config/scalars.ts';
import { describeSelector, selects } from '../config/selector.ts';
import { describeField, type Field, parseTemplate, renderTemplate, type Template } from '../config/template.ts';
import type { SharedHost } from '../features/mounts/shared-hosts.ts';
import type { Inputs } from '../inputs/inputs.ts';
import type { ClaimedMount } from '../model/claim.ts';
import { isPrivateHost } from '../model/privacy.ts';
import { isChallenge, type MountOptions, overlap, type Strays } from '../model/rule.ts';
import { mountAnnotationsOf } from './knative-routes.ts';

/** A Route's default target, or one of its tags, with a public host. */
export interface Target {
  readonly namespace: string;
  readonly route: string;
  /** The Route's name, or what `tag-template` makes of it. */
  readonly name: string;
  readonly tag: string;
  readonly host: string;
  readonly labels: Labels;
  readonly annotations: Labels;
}

export type Place = Pick<ClaimedMount, 'prefix' | 'precedence'>;

type MountPlacement =
  | Place
  /** `undecided` is set where an input that has yet to arrive may mount the target after all. */
  | { readonly skipped: string; readonly undecided?: true }
  | { readonly problem: Problem };

/** A segment has no leading dot, which keeps out dot segments and /.well-known. */
const SAFE_SEGMENT = /^[A-Za-z0-9_~-][A-Za-z0-9._~-]{0,252}$/;

/**
 * A Route's public targets, by the index of their rule. Serving writes each target's cluster-local rule just before its
 * public one, and the cluster-local host gives the target's name. Some versions append a rule for each ACME challenge,
 * which is no target.
 */
export function targetsOf(kingress: KIngress, inputs: Inputs): Map<number, Target> {
  const targets = new Map<number, Target>();
  if (kingress.origin !== 'route') return targets;
  const { namespace, labels } = kingress;
  const annotations = mountAnnotationsOf(kingress, inputs);
  const route = labels[ROUTE_LABEL] || kingress.name;
  let name = route;
  for (const [index, { visibility, hosts, http }] of kingress.spec.rules.entries()) {
    const host = normalizeHost(hosts[0] ?? '');
    if (visibility === 'ClusterLocal') name = host.split('.')[0] ?? route;
    if (visibility === 'ClusterLocal' || http?.paths.every(isChallenge)) continue;
    targets.set(index, { namespace, route, name, tag: tagOf(name, route, inputs), host, labels, annotations });
  }
  return targets;
}

export function placeMount(shared: SharedHost, target: Target, inputs: Inputs): MountPlacement {
  const wanted = readSwitch(target.annotations, MOUNT_ANNOTATION);
  if (wanted === false) return { skipped: `it has the annotation ${MOUNT_ANNOTATION}: "false"` };
  if (wanted !== true) return { problem: wanted };

  if (isPrivateHost(target.host, inputs.settings) && !isPrivateHost(shared.host, inputs.settings)) {
    return { skipped: `its host ${target.host} is private, so it is mounted on private hosts only` };
  }
  const { namespaceSelector, domains, pathTemplate } = shared;
  if (namespaceSelector) {
    const labels = inputs.namespaces.get(target.namespace);
    if (!labels) return { skipped: `the labels of Namespace "${target.namespace}" are not known yet`, undecided: true };
    if (!selects(namespaceSelector, labels)) {
      return { skipped: `namespace "${target.namespace}" is not selected by ${describeSelector(namespaceSelector)}` };
    }
  }
  if (domains && !domains.includes(domainOf(target, domains, inputs))) {
    return { skipped: `its host ${target.host} is not in the domains ${domains.join(', ')}` };
  }

  const precedence = shared.precedence?.values.indexOf(
    fieldValue({ field: 'Labels', key: shared.precedence.label }, target),
  );
  if (shared.precedence && precedence === -1) {
    const { label, values } = shared.precedence;
    return { skipped: `its label "${label}" is none of the host's precedence values, ${values.join(', ')}` };
  }

  for (const part of pathTemplate.parts) {
    if (typeof part === 'string') continue;
    const value = fieldValue(part, target);
    if (value === '') return { skipped: `it lacks ${describeField(part)}` };
    if (SAFE_SEGMENT.test(value)) continue;
    const detail = `${describeField(part)} is ${quote(value)}, which is not a safe path segment on ${shared.host}`;
    const fix = 'use letters, digits and "-_.~", with no dot in front';
    return { problem: { reason: 'InvalidMount', field: 'metadata', detail, fix } };
  }
  const prefix = render(pathTemplate, target);
  if (target.name !== target.route && prefix === render(pathTemplate, { ...target, name: target.route, tag: '' })) {
    return { skipped: `the path template gives the tag "${target.tag}" the path of its Service` };
  }
  const reserved = shared.reservedPaths.find((path) => overlap(`${path}/`, `${prefix}/`));
  if (reserved) {
    const detail = `its mount ${shared.host}${prefix}/ overlaps the reserved path ${reserved}`;
    const fix = `give it another path or the annotation ${MOUNT_ANNOTATION}: "false", or have the operator change reserved-paths`;
    return { problem: { reason: 'InvalidMount', field: 'metadata', detail, fix } };
  }
  return { prefix, precedence };
}

export function readMountOptions(
  shared: Pick<SharedHost, 'strays' | 'finalSlash'>,
  prefix: string,
  annotations: Labels,
  problems: Problem[],
): MountOptions {
  const typed = annotations[PREFIX_ANNOTATION] ?? '';
  const mode = typed.trim().toLowerCase() || 'strip';
  if (mode !== 'keep' && mode !== 'strip') problems.push(badAnnotation(PREFIX_ANNOTATION, typed, 'keep or strip'));
  const rewrite = readSwitch(annotations, REWRITE_ANNOTATION);
  if (typeof rewrite !== 'boolean') problems.push(rewrite);
  const strays = readStrays(annotations, problems);
  return {
    prefix,
    strip: mode !== 'keep',
    rewriteResponses: rewrite !== false,
    strays: shared.strays === 'off' ? 'off' : strays,
    optionalSlash: shared.finalSlash === 'optional',
  };
}

function readStrays(annotations: Labels, problems: Problem[]): Strays {
  const typed = annotations[STRAYS_ANNOTATION] ?? '';
  const word = typed.trim().toLowerCase();
  if (word === 'redirect') return 'always';
  if (word === 'off' || parseBoolean(word) === false) return 'off';
  if (word !== '') problems.push(badAnnotation(STRAYS_ANNOTATION, typed, 'redirect or "off"'));
  return 'unrouted';
}

export function claimedMount({ pathTemplate }: SharedHost, place: Place): ClaimedMount {
  // Each value of the template becomes a mark: N for the namespace, and X for anything that a tenant chooses.
  const shape = renderTemplate(pathTemplate, ({ field }) => (field === 'Namespace' ? '\0N' : '\0X'));
  return {
    ...place,
    base: shape.slice(0, shape.indexOf('\0')),
    namespaced: shape.split('/').some((segment) => segment.includes('\0N') && !segment.includes('\0X')),
  };
}

/** What `tag-template` makes of a Route's name. */
export function taggedName(route: string, tag: string, { network }: Inputs): string {
  const template = parseTemplate(network.tagTemplate);
  if ('problem' in template) return `${tag}-${route}`;
  return renderTemplate(template, ({ field }) => (field === 'Tag' ? tag : route));
}

function tagOf(name: string, route: string, inputs: Inputs): string {
  if (name === route) return '';
  const [before = '', after = ''] = taggedName(route, '\0', inputs).split('\0');
  return name.startsWith(before) && name.endsWith(after) ? name.slice(before.length, name.length - after.length) : name;
}

/**
 * Returns the domain of a target's host. A suffix alone cannot tell the domain a.example.com from the namespace `a`
 * under example.com, so each candidate is tried in `domain-template`.
 */
function domainOf(target: Target, listed: readonly string[], { network }: Inputs): string {
  const candidates = [...listed, ...network.domains]
    .filter((domain) => `.${target.host}`.endsWith(`.${domain}`))
    .sort((a, b) => b.length - a.length);
  const template = parseTemplate(network.domainTemplate);
  const exact = candidates.find(
    (domain) => !('problem' in template) && render(template, target, domain) === target.host,
  );
  // Without config-domain, a longer domain that the host really belongs to would be unknown, so no suffix is trusted.
  return exact ?? (network.domains.length > 0 ? candidates[0] : undefined) ?? '';
}

function render(template: Template, target: Target, domain = ''): string {
  return renderTemplate(template, (field) => (field.field === 'Domain' ? domain : fieldValue(field, target)));
}

function fieldValue(field: Field, target: Target): string {
  if ('key' in field) {
    const values = field.field === 'Labels' ? target.labels : target.annotations;
    return (Object.hasOwn(values, field.key) && values[field.key]?.trim()) || '';
  }
  return { Name: target.name, Namespace: target.namespace, Tag: target.tag, Domain: '' }[field.field];
}

function readSwitch(annotations: Labels, key: string): boolean | Problem {
  const typed = annotations[key] ?? '';
  return typed.trim() === '' || (parseBoolean(typed) ?? badAnnotation(key, typed, '"true" or "false"'));
}

function badAnnotation(key: string, value: string, expected: string): Problem {
  return {
    reason: 'InvalidMount',
    field: `metadata.annotations["${key}"]`,
    detail: `${quote(value)} is not understood`,
    fix: `write ${expected}`,
  };
}
