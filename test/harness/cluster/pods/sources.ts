import type { V1ConfigMap, V1Secret } from '@kubernetes/client-node';

/** Where a pod's volumes and variables come from. */
export interface Sources {
  readonly ConfigMap: ReadonlyMap<string, V1ConfigMap>;
  readonly Secret: ReadonlyMap<string, V1Secret>;
}

interface SourceReference {
  readonly kind: keyof Sources;
  readonly namespace: string | undefined;
  readonly name?: string | undefined;
  readonly optional?: boolean | undefined;
  /** Keys to take, and the name that each gets. The default is every key, under its own name. */
  readonly items?: readonly { key: string; path: string }[] | undefined;
}

/** Throws while something that is not optional is missing, which makes the pod wait. */
export function readSource(sources: Sources, reference: SourceReference): [string, Buffer][] {
  const { kind, namespace, name, optional, items } = reference;
  const id = `${namespace}/${name}`;
  const object = sources[kind].get(id);
  if (!object && !optional) throw new Error(`${kind} "${id}" not found`);
  const decode = (data: Record<string, string> | undefined, encoding: BufferEncoding) =>
    Object.entries(data ?? {}).map(([key, value]): [string, Buffer] => [key, Buffer.from(value, encoding)]);
  const entries =
    kind === 'Secret'
      ? decode(object?.data, 'base64')
      : [...decode(object?.data, 'utf8'), ...decode(sources.ConfigMap.get(id)?.binaryData, 'base64')];
  if (!items) return entries;
  return items.flatMap(({ key, path }): [string, Buffer][] => {
    const value = entries.find(([candidate]) => candidate === key)?.[1];
    if (!value && !optional) throw new Error(`${kind} "${id}" has no key "${key}"`);
    return value ? [[path, value]] : [];
  });
}
