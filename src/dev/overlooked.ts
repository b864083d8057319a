import type { SourcedManifest } from '../files/manifests.ts';
import { KINGRESSES } from '../kube/resources.ts';
import { ingressClassOf } from '../objects/kingress.ts';
import { idOf, type Manifest } from '../objects/manifest.ts';
import { DEFAULT_INSTALLATION, INGRESS_CLASS, SETTINGS_NAME } from '../objects/names.ts';

export function isKIngress({ apiVersion, kind }: Manifest): boolean {
  return kind === KINGRESSES.kind && apiVersion === KINGRESSES.apiVersion;
}

export function isSettings({ kind, metadata }: Manifest): boolean {
  return kind === 'ConfigMap' && metadata.name === SETTINGS_NAME;
}

/** Objects that were plainly meant for net-portico, and that it would pass over in silence. */
export function overlooked(manifests: readonly SourcedManifest[]): string[] {
  return manifests.flatMap(({ manifest, source }) => {
    const mistake = mistakeIn(manifest);
    return mistake ? `${source}: ${manifest.kind} "${idOf(manifest.metadata)}" ${mistake}` : [];
  });
}

function mistakeIn(manifest: Manifest): string | undefined {
  const { systemNamespace } = DEFAULT_INSTALLATION;
  if (isSettings(manifest) && manifest.metadata.namespace !== systemNamespace) {
    return `is not read there; set metadata.namespace to ${systemNamespace}`;
  }
  if (isKIngress(manifest) && !ingressClassOf(manifest)) {
    return `has no class, so no plugin serves it; annotate it with networking.knative.dev/ingress.class: ${INGRESS_CLASS}`;
  }
  if (ingressClassOf(manifest) === INGRESS_CLASS && /^k?ingress$/i.test(manifest.kind) && !isKIngress(manifest)) {
    return `is no KIngress; write apiVersion: ${KINGRESSES.apiVersion} and kind: ${KINGRESSES.kind}`;
  }
  return undefined;
}
