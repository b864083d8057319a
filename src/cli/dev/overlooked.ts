import { distance } from 'fastest-levenshtein';
import { dispatcherSpec } from '../../api/dispatcher.ts';
import { ingressClassOf, parseSpec } from '../../api/kingress.ts';
import { idOf, type Manifest } from '../../api/manifest.ts';
import {
  DEFAULT_INSTALLATION,
  DISPATCHERS,
  INGRESS_CLASS,
  KINGRESSES,
  KNATIVE_SERVICES,
  PORTICO_API,
  SERVICE_POLICIES,
  SETTINGS_NAME,
} from '../../api/names.ts';
import { parseServingObject } from '../../api/serving.ts';
import { SLIP_EDITS } from '../../diagnostics/causes.ts';
import { WATCHED_KINDS } from '../../reconciler/watched-kinds.ts';
import { DEFAULT_SETTINGS } from '../../settings/settings.ts';
import { GUARDING_KEYS } from '../../settings/stand-in.ts';
import type { SourcedManifest } from '../files/manifests.ts';

const RESOURCES = WATCHED_KINDS.map(({ resource }) => resource);
const CONFIG_MAP_FIELDS = ['apiVersion', 'kind', 'metadata', 'data', 'immutable'];
const OBJECT_FIELDS = ['apiVersion', 'kind', 'metadata', 'spec', 'status'];
const METADATA_FIELDS = `name generateName namespace selfLink uid resourceVersion generation creationTimestamp labels
  deletionTimestamp deletionGracePeriodSeconds annotations ownerReferences finalizers managedFields`.split(/\s+/);
const OBJECT_NAME = /^[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?$/;
/** Older versions of Serving wrote these, and no plugin acts on them. */
const RETIRED_FIELD = /\.paths\[\d+\]\.(retries|timeout)$/;

export function isKIngress({ apiVersion, kind }: Manifest): boolean {
  return kind === KINGRESSES.kind && apiVersion === KINGRESSES.apiVersion;
}

export function isDispatcher({ apiVersion, kind }: Manifest): boolean {
  return kind === DISPATCHERS.kind && apiVersion === DISPATCHERS.apiVersion;
}

export function isServicePolicy({ apiVersion, kind }: Manifest): boolean {
  return kind === SERVICE_POLICIES.kind && apiVersion === SERVICE_POLICIES.apiVersion;
}

export function isSettings({ kind, metadata }: Manifest): boolean {
  return kind === 'ConfigMap' && metadata.name === SETTINGS_NAME;
}

/** What an API server would have refused, or what is plainly meant for net-portico and would be passed over. */
export function overlooked(manifests: readonly SourcedManifest[]): string[] {
  return manifests.flatMap(({ manifest, source }) =>
    [...mistakesIn(manifest)].map((mistake) => `${source}: ${manifest.kind} "${idOf(manifest.metadata)}" ${mistake}`),
  );
}

function* mistakesIn(manifest: Manifest): Iterable<string> {
  const { apiVersion, kind, metadata } = manifest;
  const { systemNamespace } = DEFAULT_INSTALLATION;
  const letters = kind
    .normalize('NFKC')
    .toLowerCase()
    .replace(/^k(?=ingress)|[^a-z]/g, '');
  // Another API may well have a kind whose name is nearly one of ours.
  const meant = RESOURCES.find(
    (each) => distance(each.kind.toLowerCase(), letters) <= (each.apiVersion === apiVersion ? SLIP_EDITS : 0),
  )?.kind;
  if (!meant) return;
  if (meant === KINGRESSES.kind && ingressClassOf(manifest) === INGRESS_CLASS && !isKIngress(manifest)) {
    yield `is no KIngress, so it serves nothing; write apiVersion: ${KINGRESSES.apiVersion} and kind: ${KINGRESSES.kind}`;
  } else if (kind !== meant) yield `has a kind that does not exist, so it is left out; write kind: ${meant}`;

  for (const field of ['name', 'namespace'] as const) {
    if (!OBJECT_NAME.test(metadata[field] ?? 'default')) {
      yield `has an invalid metadata.${field}; use lower-case letters, digits, "-" and "."`;
    }
  }
  if (isSettings(manifest) && metadata.namespace !== systemNamespace) {
    yield `is not read there; set metadata.namespace to ${systemNamespace}`;
  }
  for (const field of isSettings(manifest) ? Object.keys(manifest) : []) {
    if (!CONFIG_MAP_FIELDS.includes(field)) yield `has the field ${field}, which is not read; put settings under data`;
  }
  if (meant === DISPATCHERS.kind || meant === SERVICE_POLICIES.kind) yield* mistakeInApiVersion(manifest);
  if (kind === KNATIVE_SERVICES.kind && apiVersion === KNATIVE_SERVICES.apiVersion) yield* mistakesInLabel(manifest);
  if (isKIngress(manifest) && !ingressClassOf(manifest)) {
    yield `has no class, so no plugin serves it; annotate it with networking.knative.dev/ingress.class: ${INGRESS_CLASS}`;
  }
  for (const field of unknownFields(manifest)) yield `has the unknown field ${field}; correct or remove it`;
}

/** A misspelt `visibility` would make a private rule public, and misplaced `labels` would leave out a policy. */
function* unknownFields(manifest: Manifest): Iterable<string> {
  const { apiVersion, kind, metadata, spec } = manifest;
  const isOwner = isKIngress(manifest) || isDispatcher(manifest);
  if (!isOwner && kind !== 'Namespace' && apiVersion !== KNATIVE_SERVICES.apiVersion) return;
  for (const field of Object.keys(manifest)) if (!OBJECT_FIELDS.includes(field)) yield field;
  for (const field of Object.keys(metadata)) if (!METADATA_FIELDS.includes(field)) yield `metadata.${field}`;
  if (isDispatcher(manifest)) yield* unreadFields(spec, dispatcherSpec.safeParse(spec).data, 'spec');
  const parsed = isKIngress(manifest) ? parseSpec(spec) : undefined;
  if (parsed?.malformed.length !== 0) return;
  yield* unreadFields(spec, parsed.spec, 'spec').filter((field) => !RETIRED_FIELD.test(field));
}

/** A team checks its Knative Services without the KIngresses that would be closed for these mistakes. */
function* mistakesInLabel(manifest: Manifest): Iterable<string> {
  const { policy, templatePolicy } = parseServingObject(manifest);
  if (policy?.mistake) yield `would be closed, as ${policy.mistake.detail}; ${policy.mistake.fix}`;
  if (templatePolicy && templatePolicy.name !== policy?.name) {
    yield "would be closed, as its policy is named in spec.template; put that label into the Service's own metadata";
  }
}

/** Other projects have kinds with the same names as ours. */
function* mistakeInApiVersion({ apiVersion }: Manifest): Iterable<string> {
  const isMeantForUs = /portico|knative/i.test(apiVersion);
  if (isMeantForUs && apiVersion !== PORTICO_API) yield `has another apiVersion; write ${PORTICO_API}`;
}

/** The paths of the fields that parsing has dropped. */
function unreadFields(typed: unknown, parsed: unknown, path: string): string[] {
  if (typeof typed !== 'object' || typeof parsed !== 'object' || !typed || !parsed) return [];
  const read = new Map(Object.entries(parsed));
  return Object.entries(typed).flatMap(([key, value]) => {
    const field = Array.isArray(typed) ? `${path}[${key}]` : `${path}.${key}`;
    return read.has(key) ? unreadFields(value, read.get(key), field) : field;
  });
}

// Only config-portico is read. Settings that were left in another ConfigMap could leave every Service open.

const KOURIER_SETTINGS = 'config-kourier';

/** Returns a warning for each ConfigMap that seems to be meant as config-portico. */
export function unreadSettings(manifests: readonly SourcedManifest[]): string[] {
  const inForce = manifests
    .map(({ manifest }) => manifest)
    .filter(isSettings)
    .flatMap(keysSetIn);
  return manifests.flatMap(({ manifest, source }) => {
    const { kind, metadata } = manifest;
    if (kind !== 'ConfigMap' || isSettings(manifest)) return [];
    const isMisspelt = distance(metadata.name.toLowerCase(), SETTINGS_NAME) <= SLIP_EDITS;
    const isForSettings = isMisspelt || metadata.name === KOURIER_SETTINGS || metadata.name.includes('portico');
    const lost = keysSetIn(manifest).filter(
      (key) =>
        !inForce.includes(key) && (isForSettings ? Object.hasOwn(DEFAULT_SETTINGS, key) : GUARDING_KEYS.includes(key)),
    );
    const subject = `${source}: ConfigMap "${idOf(metadata)}" is not read`;
    if (lost.length > 0)
      return `${subject}, so it sets ${lost.join(', ')} to no effect; put its settings into ${SETTINGS_NAME}`;
    return isMisspelt ? `${subject}; name it ${SETTINGS_NAME}` : [];
  });
}

/** Nothing has validated another's ConfigMap, so its values may be of any type. */
function keysSetIn({ data }: Manifest): string[] {
  return Object.entries(data ?? {}).flatMap(([key, value]) => (String(value ?? '').trim() ? key : []));
}
