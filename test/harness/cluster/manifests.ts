import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { parseAllDocuments } from 'yaml';
import { type Manifest, manifestSchema } from '../../../src/api/manifest.ts';
import { DEFAULT_INSTALLATION, SETTINGS_NAME } from '../../../src/api/names.ts';
import { exampleSettings, settingsConfigMap } from '../../../src/settings/reference.ts';

export function readManifestFile(file: string): Manifest[] {
  return parseAllDocuments(readFileSync(file, 'utf8')).flatMap((document) => {
    if (document.errors[0]) throw new Error(`${file}: ${document.errors[0].message}`);
    const object = document.toJS();
    return object ? [manifestSchema.parse(object)] : [];
  });
}

/** Reads a folder in the order of `kubectl apply -f`. */
export function readManifests(folder: string, { recursive = false } = {}): Manifest[] {
  return readdirSync(folder, { recursive, encoding: 'utf8' })
    .filter((name) => /\.ya?ml$/.test(name))
    .sort()
    .flatMap((name) => readManifestFile(join(folder, name)));
}

/** A release's `config/`, after a `config-portico` of the operator's own. */
export function porticoManifests(folder: string, settings: Record<string, string> = {}): Manifest[] {
  const release = readManifests(folder).filter(({ metadata }) => metadata.name !== SETTINGS_NAME);
  return [
    settingsConfigMap(DEFAULT_INSTALLATION.systemNamespace, { _example: exampleSettings(), ...settings }),
    ...release,
  ];
}

/** Adds keys to one ConfigMap of a set, as an operator's patch would. */
export function withSettings(objects: Manifest[], configMap: string, settings: Record<string, string>): Manifest[] {
  const isTarget = ({ kind, metadata }: Manifest) => kind === 'ConfigMap' && metadata.name === configMap;
  if (!objects.some(isTarget)) throw new Error(`The manifests hold no ConfigMap "${configMap}"`);
  return objects.map((object) =>
    isTarget(object) ? { ...object, data: Object.assign({}, object.data, settings) } : object,
  );
}
