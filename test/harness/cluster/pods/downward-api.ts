import { availableParallelism, totalmem } from 'node:os';
import type { V1Container, V1EnvVarSource, V1Pod } from '@kubernetes/client-node';

type Reference = Pick<V1EnvVarSource, 'fieldRef' | 'resourceFieldRef'>;

const UNITS: Record<string, number> = { m: 1e-3, k: 1e3, M: 1e6, G: 1e9, Ki: 2 ** 10, Mi: 2 ** 20, Gi: 2 ** 30 };

export function downwardValue({ fieldRef, resourceFieldRef }: Reference, pod: V1Pod, container?: V1Container): string {
  if (!resourceFieldRef) return fieldValue(fieldRef?.fieldPath ?? '', pod);
  const { containerName, resource, divisor = '1' } = resourceFieldRef;
  const { resources } = pod.spec?.containers.find(({ name }) => name === containerName) ?? container ?? {};
  const [bound, name = ''] = resource.split('.');
  const capacity = name === 'cpu' ? availableParallelism() : totalmem();
  const amount = bound === 'limits' ? (resources?.limits?.[name] ?? capacity) : (resources?.requests?.[name] ?? 0);
  return String(Math.ceil(quantity(String(amount)) / (quantity(divisor) || 1)));
}

function fieldValue(path: string, { metadata, spec, status }: V1Pod): string {
  const [, map, key = ''] = /^metadata\.(labels|annotations)(?:\['(.+)'\])?$/.exec(path) ?? [];
  if (map) {
    const entries = (map === 'labels' ? metadata?.labels : metadata?.annotations) ?? {};
    const lines = Object.entries(entries).map(([name, value]) => `${name}=${JSON.stringify(value)}`);
    return key ? (entries[key] ?? '') : lines.join('\n');
  }
  const fields: Record<string, string | undefined> = {
    'metadata.name': metadata?.name,
    'metadata.namespace': metadata?.namespace,
    'metadata.uid': metadata?.uid,
    'spec.nodeName': spec?.nodeName,
    'spec.serviceAccountName': spec?.serviceAccountName,
    'status.hostIP': status?.hostIP,
    'status.podIP': status?.podIP,
    'status.podIPs': status?.podIPs?.map(({ ip }) => ip).join(),
  };
  const value = fields[path];
  if (value === undefined) throw new Error(`The local cluster has no value for the field "${path}"`);
  return value;
}

function quantity(text: string): number {
  return Number.parseFloat(text) * (UNITS[text.replace(/^[\d.]+/, '')] ?? 1);
}
