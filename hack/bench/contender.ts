import { join } from 'node:path';
import type { V1Container, V1Deployment, V1Service } from '@kubernetes/client-node';
import type { Manifest } from '../../src/api/manifest.ts';
import { INGRESS_CLASS } from '../../src/api/names.ts';
import { porticoManifests, readManifests, withSettings } from '../../test/harness/cluster/manifests.ts';
import { imageName } from '../../test/harness/cluster/pods/images.ts';
import { buildReleased } from '../../test/harness/programs/released.ts';
import { inRepository } from '../../test/harness/programs/repository.ts';
import type { Argv } from '../../test/harness/programs/run.ts';
import { PROVIDER, SHARED_HOST } from './workload.ts';

export const LAYOUTS = { default: {}, shards: { 'route-shards': '256' } };
export type Layout = keyof typeof LAYOUTS;

/** A variant differs from its layout in one thing: the release that runs, or a feature that is in use. */
export const VARIANTS = ['released', 'metrics', 'policies'] as const;
export type Variant = (typeof VARIANTS)[number];

const VARIANT_SETTINGS = {
  released: {},
  metrics: { 'service-metrics': 'true' },
  policies: {
    'identity-providers': JSON.stringify([{ name: PROVIDER, issuer: 'kubernetes', allow: [{ anyone: true }] }]),
  },
};

const ACCESS_LOGGING = 'enable-service-access-logging';

export const PEER = 'peer';

/** What all contenders of a run have in common. */
export interface Terms {
  readonly concurrency: number;
  readonly drainSeconds: number;
  /** Whether each Service's own host has a certificate of its own. */
  readonly certificates: boolean;
}

/** An ingress plugin in one configuration. */
export interface Contender {
  readonly name: string;
  readonly ingressClass: string;
  readonly manifests: Manifest[];
  readonly hasMounts: boolean;
  readonly variant?: Variant;
  /** The controller's command, unless it is this build's. */
  readonly controller?: Argv;
}

interface Parts {
  readonly controller: V1Deployment;
  readonly gateway: V1Deployment;
  readonly publicService: V1Service;
}

export async function portico(layout: Layout, variant?: Variant): Promise<Contender> {
  const released = variant === 'released' ? await buildReleased() : undefined;
  const settings = {
    'shared-hosts': SHARED_HOST,
    [ACCESS_LOGGING]: 'false',
    ...LAYOUTS[layout],
    ...(variant && VARIANT_SETTINGS[variant]),
  };
  return {
    name: variantName(layout, variant),
    ingressClass: INGRESS_CLASS,
    manifests: porticoManifests(join(released ?? inRepository(), 'config'), settings),
    hasMounts: true,
    ...(variant && { variant }),
    ...(released && { controller: [process.execPath, join(released, 'dist/cli/main.js')] }),
  };
}

export function variantName(layout: Layout, variant: Variant | undefined): string {
  return variant ? `${layout} ${variant}` : layout;
}

export function peer(controller: string, folder: string, ingressClass: string): Contender {
  const shipped = readManifests(folder);
  const settings = shipped.find(
    ({ kind, data }) => kind === 'ConfigMap' && JSON.stringify(data)?.includes(ACCESS_LOGGING),
  );
  if (!settings) console.error(`No ConfigMap in ${folder} knows ${ACCESS_LOGGING}: see that its access logs are off`);
  const manifests = settings ? withSettings(shipped, settings.metadata.name, { [ACCESS_LOGGING]: 'false' }) : shipped;
  return { name: PEER, ingressClass, manifests, hasMounts: false, controller: [controller] };
}

export function partsOf(manifests: readonly Manifest[]): Parts {
  const deployments = manifests.filter(
    ({ kind, metadata }) => kind === 'Deployment' && metadata.name !== 'portico-sign-in',
  ) as V1Deployment[];
  const services = manifests.filter(({ kind }) => kind === 'Service') as V1Service[];
  const gateway = deployments.find((deployment) => imageOf(deployment) === 'envoy');
  const controller = deployments.find((deployment) => deployment !== gateway);
  const publicService = services.find(({ spec }) => spec?.type === 'LoadBalancer');
  if (controller && gateway && publicService && deployments.length === 2) return { controller, gateway, publicService };
  throw new Error("The manifests must hold a controller's Deployment, an Envoy Deployment and a LoadBalancer Service");
}

export function imageOf(deployment: V1Deployment): string {
  return imageName(containerOf(deployment)?.image ?? '');
}

/** One controller and one gateway, with the same threads, logging and draining for every contender. */
export function onEqualTerms(shipped: readonly Manifest[], terms: Terms): Manifest[] {
  const manifests = structuredClone(shipped).filter(({ kind }) => kind !== 'HorizontalPodAutoscaler');
  const { controller, gateway } = partsOf(manifests);
  for (const { spec } of [controller, gateway]) if (spec) spec.replicas = 1;
  const envoy = containerOf(gateway);
  if (envoy) envoy.args = envoyArguments(envoy.args ?? [], terms);
  return manifests;
}

/** Keeps only the flags that say which configuration an Envoy loads, how it reads it, and who it is. */
function envoyArguments(shipped: readonly string[], { concurrency, drainSeconds }: Terms): string[] {
  const identity = ['-c', '--config-path', '--config-yaml', '--service-node', '--service-cluster', '--service-zone'];
  // Envoy takes a flag and its value as two words, or as one with a space.
  const words = shipped.flatMap((word) => /^(-[\w-]+)[ =](.*)$/s.exec(word)?.slice(1) ?? [word]);
  const kept = words.filter(
    (word, index) =>
      word.endsWith('-dynamic-fields') || identity.includes(word) || identity.includes(words[index - 1] ?? ''),
  );
  const drain = ['--drain-time-s', String(drainSeconds), '--drain-strategy', 'immediate'];
  return [...kept, '--concurrency', String(concurrency), '--log-level', 'warn', '--disable-hot-restart', ...drain];
}

function containerOf({ spec }: V1Deployment): V1Container | undefined {
  return spec?.template.spec?.containers[0];
}
