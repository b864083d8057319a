import { z } from 'zod';

export type Labels = Readonly<Record<string, string>>;

/** An object as the API server or a file gives it: only its identity is known to be well formed. */
export const manifestSchema = z.looseObject({
  apiVersion: z.string(),
  kind: z.string(),
  metadata: z.looseObject({
    name: z.string(),
    namespace: z.string().optional(),
    uid: z.string().optional(),
    resourceVersion: z.string().optional(),
    generation: z.number().optional(),
    creationTimestamp: z.string().nullish(),
    deletionTimestamp: z.string().nullish(),
    labels: z.record(z.string(), z.string()).nullish(),
    annotations: z.record(z.string(), z.string()).nullish(),
    finalizers: z.array(z.string()).nullish(),
  }),
});
export type Manifest = z.infer<typeof manifestSchema>;

/** `namespace/name`, or the bare name of a cluster-scoped object. */
export function idOf({ namespace, name }: { namespace?: string | undefined; name: string }): string {
  return namespace ? `${namespace}/${name}` : name;
}

const values = z.record(z.string(), z.string()).nullish();
const fields = z.object({ data: values, stringData: values });

export function configMapData(manifest: Manifest): Record<string, string> {
  return fields.parse(manifest).data ?? {};
}

/** A Secret's values, decoded. A file may still hold `stringData`, which wins as it does in the API server. */
export function secretData(manifest: Manifest): Record<string, string> {
  const { data, stringData } = fields.parse(manifest);
  const decoded = Object.entries(data ?? {}).map(([key, value]) => [key, Buffer.from(value, 'base64').toString()]);
  return { ...Object.fromEntries(decoded), ...stringData };
}

/** A comparator by code units. Unlike `localeCompare`, it orders alike on every replica. */
export function byText<T>(textOf: (item: T) => string): (a: T, b: T) => number {
  return (a, b) => Number(textOf(a) > textOf(b)) - Number(textOf(a) < textOf(b));
}

/** For the entries of a Map. */
export const BY_KEY = byText(([key]: readonly [string, unknown]) => key);

/** Returns `undefined` if the text is not JSON, because the parser's error quotes its input, which may be a Secret. */
export function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/** Node 20 lacks `Map.groupBy`. The groups, and the items in each, keep their order. */
export function groupBy<T>(items: Iterable<T>, keyOf: (item: T) => string): Map<string, [T, ...T[]]> {
  const groups = new Map<string, [T, ...T[]]>();
  for (const item of items) {
    const key = keyOf(item);
    const group = groups.get(key);
    if (group) group.push(item);
    else groups.set(key, [item]);
  }
  return groups;
}

/** What tells one generation of a namespaced object from every other. */
export interface ObjectIdentity {
  /** This is `namespace/name`. */
  readonly id: string;
  readonly namespace: string;
  readonly name: string;
  readonly uid: string;
  readonly generation: number;
  readonly createdAt: string;
}

export function identityOf({ metadata }: Manifest): ObjectIdentity {
  const { namespace = 'default', name, uid = '', generation = 1, creationTimestamp } = metadata;
  return { id: idOf({ namespace, name }), namespace, name, uid, generation, createdAt: creationTimestamp ?? '' };
}
