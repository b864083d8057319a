import { join } from 'node:path';
import type { Manifest } from '../../../src/api/manifest.ts';
import { DEFAULT_INSTALLATION, INGRESS_CLASS } from '../../../src/api/names.ts';
import type { Programs } from '../programs/programs.ts';
import { readManifestFile, readManifests, withSettings } from './manifests.ts';

/** Keys for Serving's ConfigMaps, by the ConfigMap's name. */
export type ServingSettings = Readonly<Record<string, Record<string, string>>>;

const SERVING_SETTINGS: ServingSettings = {
  'config-network': { 'ingress-class': INGRESS_CLASS },
  'config-domain': { 'example.com': '' },
  'config-autoscaler': { 'stable-window': '6s', 'scale-to-zero-grace-period': '6s' },
};

export function namespace(name: string): Manifest {
  return { apiVersion: 'v1', kind: 'Namespace', metadata: { name } };
}

/** What any ingress plugin may count on: the networking CRDs, Serving's namespace and `config-network`. */
export function networkingManifests({ modules }: Programs): Manifest[] {
  return [namespace(DEFAULT_INSTALLATION.systemNamespace), ...readManifests(join(modules.networking, 'config'))];
}

export function servingManifests(programs: Programs, settings: ServingSettings): Manifest[] {
  const { serving, caching } = programs.modules;
  // Serving links to its dependencies' manifests, and a Go module holds no symbolic links.
  const objects = [
    ...networkingManifests(programs),
    ...readManifestFile(join(caching, 'config/image.yaml')),
    ...readManifests(join(serving, 'config/core'), { recursive: true }).filter(({ kind }) => kind !== 'Namespace'),
  ];
  const edits = [...Object.entries(SERVING_SETTINGS), ...Object.entries(settings)];
  const configured = edits.reduce((result, [name, keys]) => withSettings(result, name, keys), objects);
  // A webhook that is registered before its server runs would refuse the objects that follow it.
  const isWebhook = ({ kind }: Manifest) => Number(kind.endsWith('WebhookConfiguration'));
  return configured.toSorted((a, b) => isWebhook(a) - isWebhook(b));
}
