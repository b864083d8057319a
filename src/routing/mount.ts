// Where a Route's target is mounted. KIngresses and the Route webhook both ask here, so their paths cannot differ.
import type { Labels } from '../objects/kingress.ts';
import { MOUNT_ANNOTATION, PREFIX_ANNOTATION, REWRITE_ANNOTATION } from '../objects/names.ts';
import { type Problem, quote } from '../objects/problem.ts';
import { parseBoolean } from '../settings/boolean.ts';
import { describeSelector, selects } from '../settings/selector.ts';
import type { SharedHost } from '../settings/shared-hosts.ts';
import { describeField, type Field, parseTemplate, renderTemplate, type Template } from '../settings/template.ts';
import type { MountOptions } from './rule.ts';
import type { World } from './world.ts';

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

export type Placement = { readonly prefix: string } | { readonly skipped: string } | { readonly problem: Problem };

type View = Pick<World, 'network' | 'namespaceLabels'>;

/** No leading dot: that keeps out dot segments and /.well-known. */
const SAFE_SEGMENT = /^[A-Za-z0-9_~-][A-Za-z0-9._~-]{0,252}$/;

export function placeMount(shared: SharedHost, target: Target, world: View): Placement {
  const wanted = readSwitch(target.annotations, MOUNT_ANNOTATION);
  if (wanted === false) return { skipped: `it has the annotation ${MOUNT_ANNOTATION}: "false"` };
  if (wanted !== true) return { problem: wanted };

  const { namespaceSelector, domains, pathTemplate } = shared;
  if (namespaceSelector && !selects(namespaceSelector, world.namespaceLabels(target.namespace))) {
    return { skipped: `namespace "${target.namespace}" is not selected by ${describeSelector(namespaceSelector)}` };
  }
  if (domains && !domains.includes(domainOf(target, domains, world))) {
    return { skipped: `its host ${target.host} is not in the domains ${domains.join(', ')}` };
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
  return { prefix };
}

export function readMountOptions(prefix: string, annotations: Labels, problems: Problem[]): MountOptions {
  const typed = annotations[PREFIX_ANNOTATION] ?? '';
  const mode = typed.trim().toLowerCase() || 'strip';
  if (mode !== 'keep' && mode !== 'strip') problems.push(badAnnotation(PREFIX_ANNOTATION, typed, 'keep or strip'));
  const rewrite = readSwitch(annotations, REWRITE_ANNOTATION);
  if (typeof rewrite !== 'boolean') problems.push(rewrite);
  return { prefix, strip: mode !== 'keep', rewriteResponses: rewrite !== false };
}

export function mountUrl(shared: SharedHost, prefix: string, usesHttps: boolean): string {
  return `${shared.url ?? `${shared.tls || usesHttps ? 'https' : 'http'}://${shared.host}`}${prefix}/`;
}

/** What `tag-template` makes of a Route's name. */
export function taggedName(route: string, tag: string, { network }: View): string {
  const template = parseTemplate(network.tagTemplate);
  if ('problem' in template) return `${tag}-${route}`;
  return renderTemplate(template, ({ field }) => (field === 'Tag' ? tag : route));
}

export function tagOf(name: string, route: string, world: View): string {
  if (name === route) return '';
  const [before = '', after = ''] = taggedName(route, '\0', world).split('\0');
  return name.startsWith(before) && name.endsWith(after) ? name.slice(before.length, name.length - after.length) : name;
}

/** A suffix alone cannot tell the domain a.example.com from the namespace `a` under example.com; the template can. */
function domainOf(target: Target, listed: readonly string[], { network }: View): string {
  const candidates = [...listed, ...network.domains]
    .filter((domain) => `.${target.host}`.endsWith(`.${domain}`))
    .sort((a, b) => b.length - a.length);
  const template = parseTemplate(network.domainTemplate);
  const exact = candidates.find(
    (domain) => !('problem' in template) && render(template, target, domain) === target.host,
  );
  return exact ?? candidates[0] ?? '';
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
