import { z } from 'zod';
import type { Manifest } from './manifest.ts';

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
