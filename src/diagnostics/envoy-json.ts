// Encoded resources as the JSON that Envoy itself reads and dumps.
import { readdir } from 'node:fs/promises';
import { createRegistry, type DescFile, fromBinary, type JsonObject, type JsonValue, toJson } from '@bufbuild/protobuf';
import * as wellKnown from '@bufbuild/protobuf/wkt';
import { type Resource, type ResourceType, TYPE_URLS } from '../envoy/resources.ts';

const GENERATED = new URL('../generated/', import.meta.url);

/** The registry has every generated type, so that any `Any` can be unpacked without a list to maintain. */
const registry = await (async () => {
  const files = (await readdir(GENERATED, { recursive: true })).filter((file) => /_pb\.[jt]s$/.test(file));
  const modules: object[] = await Promise.all(files.map((file) => import(new URL(file, GENERATED).href)));
  return createRegistry(...[wellKnown, ...modules].flatMap((module) => Object.values(module).filter(isFile)));
})();

function isFile(value: unknown): value is DescFile {
  return typeof value === 'object' && value !== null && 'kind' in value && value.kind === 'file';
}

export function isJsonObject(value: JsonValue | undefined): value is JsonObject {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/** The result includes private keys. Use `redactedJson` for anything that is shown or logged. */
export function envoyJson(type: ResourceType, { bytes }: Resource): JsonObject {
  const schema = registry.getMessage(TYPE_URLS[type].replace(/.*\//, ''));
  const json = schema && toJson(schema, fromBinary(schema, bytes), { registry, useProtoFieldName: true });
  if (!isJsonObject(json)) throw new Error(`${TYPE_URLS[type]} is not among the generated types`);
  return json;
}

export function redactedJson(type: ResourceType, resource: Resource): JsonObject {
  const json = envoyJson(type, resource);
  if (isJsonObject(json.tls_certificate)) json.tls_certificate.private_key = { inline_string: '[redacted]' };
  if (json.generic_secret) json.generic_secret = { secret: { inline_string: '[redacted]' } };
  return { '@type': TYPE_URLS[type], ...json };
}
