import { z } from 'zod';
import { identityOf, type Labels, type Manifest, type ObjectIdentity } from './manifest.ts';
import { type PolicyLabel, policyLabelOf } from './policy-label.ts';
import { probeHash } from './probe-hash.ts';
import { type Problem, quote } from './problem.ts';

const orEmpty = <T extends z.ZodType>(item: T) =>
  z
    .array(item)
    .nullish()
    .transform((items) => items ?? []);

const text = z
  .string()
  .nullish()
  .transform((value) => value ?? '');

const textMap = z
  .record(z.string(), z.string())
  .nullish()
  .transform((map) => map ?? {});

/** One of a few words in any letter case; empty gives the fallback. */
function word<const Word extends string, const Fallback>(words: readonly Word[], fallback: Fallback) {
  return text.transform((value, context) => {
    const typed = value.trim().toLowerCase();
    if (typed === '') return fallback;
    const found = words.find((candidate) => candidate.toLowerCase() === typed);
    if (found) return found;
    context.addIssue({ code: 'custom', message: `${quote(value)} is not ${words.join(' or ')}` });
    return z.NEVER;
  });
}

const percent = z
  .union([z.number(), z.string().regex(/^\s*\d+\s*$/)], 'expected a whole number')
  .nullish()
  .transform((value) => Number(value ?? 0));

const split = z.object({
  serviceNamespace: text,
  serviceName: text,
  servicePort: z
    .union([z.number(), z.string()], 'expected a port number or name')
    .nullish()
    .transform((port) => port ?? 0),
  percent,
  appendHeaders: textMap,
});

const path = z.object({
  path: text,
  rewriteHost: text,
  headers: z
    .record(z.string(), z.object({ exact: text }))
    .nullish()
    .transform((headers) => headers ?? {}),
  splits: orEmpty(split).transform((splits) =>
    splits.map((each) => (splits.length === 1 && each.percent === 0 ? { ...each, percent: 100 } : each)),
  ),
  appendHeaders: textMap,
});

const rule = z.object({
  hosts: orEmpty(z.string()),
  visibility: word(['ExternalIP', 'ClusterLocal'], 'ExternalIP'),
  http: z.object({ paths: orEmpty(path) }).nullish(),
});

const spec = z.object({
  tls: orEmpty(z.object({ hosts: orEmpty(z.string()), secretName: text, secretNamespace: text })),
  rules: orEmpty(rule),
  httpOption: word(['Enabled', 'Redirected'], ''),
});

/** The hosts and paths of a spec that is malformed elsewhere, so that it can keep the keys that it holds. */
const outline = z.object({
  tls: spec.shape.tls.catch([]),
  rules: orEmpty(
    rule.extend({
      visibility: rule.shape.visibility.optional().catch(undefined),
      http: z.object({ paths: orEmpty(path.pick({ path: true, headers: true })) }).nullish(),
    }),
  ),
});

export type Spec = z.infer<typeof spec>;
export type RuleSpec = z.infer<typeof rule>;
export type PathSpec = z.infer<typeof path>;
export type SplitSpec = z.infer<typeof split>;

/** Applies Knative's defaults. Only the shape is checked here; planning judges the values. */
export function parseSpec(input: unknown): { spec: Spec; malformed: Problem[] } {
  const result = spec.safeParse(input ?? {});
  if (result.success) return { spec: result.data, malformed: [] };
  return {
    spec: outlineOf(input),
    malformed: result.error.issues.map((issue) => ({
      reason: 'InvalidSpec',
      field: z.core.toDotPath(['spec', ...issue.path]),
      detail: issue.message,
      fix: 'correct this field',
    })),
  };
}

function outlineOf(input: unknown): Spec {
  const { tls = [], rules = [] } = outline.safeParse(input).data ?? {};
  const outlined = rules.flatMap(({ hosts, visibility, http }) => {
    const paths = (http?.paths ?? []).map((each) => ({ ...each, rewriteHost: '', splits: [], appendHeaders: {} }));
    // A visibility that cannot be read may have been either.
    const visibilities = visibility ? [visibility] : (['ClusterLocal', 'ExternalIP'] as const);
    return visibilities.map((each) => ({ hosts, visibility: each, http: { paths } }));
  });
  return { tls, rules: outlined, httpOption: '' };
}

/** Who wrote a KIngress. Tenants write Routes and DomainMappings, and Serving writes a KIngress for each. */
export type Origin = 'route' | 'mapping' | 'manual';

/** What routing reads of a KIngress. The status is kept apart, so that writing it recomputes nothing. */
export interface KIngress extends ObjectIdentity {
  readonly labels: Labels;
  readonly annotations: Labels;
  readonly origin: Origin;
  readonly policy: PolicyLabel | undefined;
  /** If the spec is malformed, this holds what could still be read of it. */
  readonly spec: Spec;
  readonly malformed: readonly Problem[];
  readonly hash: string;
}

export const ROUTE_LABEL = 'serving.knative.dev/route';
export const SERVICE_LABEL = 'serving.knative.dev/service';
export const VISIBILITY_LABEL = 'networking.knative.dev/visibility';
const MAPPING_LABEL = 'serving.knative.dev/domainMappingUID';

/** These annotations are large, and nothing here reads them. */
const UNUSED_ANNOTATIONS = new Set([
  'kubectl.kubernetes.io/last-applied-configuration',
  'networking.internal.knative.dev/rollout',
]);

export function ingressClassOf({ metadata: { annotations } }: Manifest): string | undefined {
  const typed =
    annotations?.['networking.knative.dev/ingress.class'] ?? annotations?.['networking.knative.dev/ingress-class'];
  return typed?.trim();
}

export function annotationsOf({ metadata }: Manifest): Labels {
  return Object.fromEntries(Object.entries(metadata.annotations ?? {}).filter(([key]) => !UNUSED_ANNOTATIONS.has(key)));
}

export function parseKIngress(manifest: Manifest): KIngress {
  const { metadata } = manifest;
  const identity = identityOf(manifest);
  const labels = metadata.labels ?? {};
  const { spec, malformed } = parseSpec(manifest.spec);
  return {
    ...identity,
    labels,
    annotations: annotationsOf(manifest),
    // A DomainMapping's own labels are copied to its KIngress, so it can carry a Route's label too.
    origin: MAPPING_LABEL in labels ? 'mapping' : ROUTE_LABEL in labels ? 'route' : 'manual',
    policy: policyLabelOf(metadata),
    spec,
    malformed,
    hash: probeHash(spec, identity.namespace, identity.name),
  };
}

export function isTenant({ origin }: KIngress): boolean {
  return origin === 'route' || origin === 'mapping';
}

/** The name that users know: the Knative Service's, where there is one. */
export function serviceNameOf({ origin, labels, name }: KIngress): string {
  return (origin === 'route' && labels[SERVICE_LABEL]) || name;
}
