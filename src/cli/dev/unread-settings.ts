// Only config-portico is read. Settings that were left in another ConfigMap could leave every Service open.
import { distance } from 'fastest-levenshtein';
import { idOf, type Manifest } from '../../api/manifest.ts';
import { SETTINGS_NAME } from '../../api/names.ts';
import { DEFAULT_SETTINGS, type Settings } from '../../settings/settings.ts';
import type { SourcedManifest } from '../files/manifests.ts';
import { isSettings } from './overlooked.ts';

const KOURIER_SETTINGS = 'config-kourier';
const PROTECTING_KEYS: readonly string[] = [
  'extauthz-host',
  'enforced-policies',
  'identity-providers',
  'private-domains',
  'require-policy',
] satisfies (keyof Settings)[];

/** Returns a warning for each ConfigMap that seems to be meant as config-portico. */
export function unreadSettings(manifests: readonly SourcedManifest[]): string[] {
  const inForce = manifests
    .map(({ manifest }) => manifest)
    .filter(isSettings)
    .flatMap(keysSetIn);
  return manifests.flatMap(({ manifest, source }) => {
    const { kind, metadata } = manifest;
    if (kind !== 'ConfigMap' || isSettings(manifest)) return [];
    const isMisspelt = distance(metadata.name.toLowerCase(), SETTINGS_NAME) <= 2;
    const isForSettings = isMisspelt || metadata.name === KOURIER_SETTINGS || metadata.name.includes('portico');
    const lost = keysSetIn(manifest).filter(
      (key) =>
        !inForce.includes(key) &&
        (isForSettings ? Object.hasOwn(DEFAULT_SETTINGS, key) : PROTECTING_KEYS.includes(key)),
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
