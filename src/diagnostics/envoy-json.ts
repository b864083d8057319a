// Encoded resources as the JSON that Envoy itself reads and dumps.

import { randomUUID } from 'node:crypto';
import { readdir } from 'node:fs/promises';
import { createRegistry, type DescFile, fromBinary, type JsonObject, type JsonValue, toJson } from '@bufbuild/protobuf';
import * as wellKnown from '@bufbuild/protobuf/wkt';
import { type Resource, type Resources, type ResourceType, TYPE_URLS } from '../envoy/resources.ts';
import { join } from '../envoy/wire.ts';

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

function isJsonObject(value: JsonValue | undefined): value is JsonObject {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/** The result includes private keys. Use `redactedJson` for anything that is shown or logged. */
function envoyJson(type: ResourceType, { pieces }: Resource): JsonObject {
  const schema = registry.getMessage(TYPE_URLS[type].replace(/.*\//, ''));
  const json = schema && toJson(schema, fromBinary(schema, join(pieces)), { registry, useProtoFieldName: true });
  if (!isJsonObject(json)) throw new Error(`${TYPE_URLS[type]} is not among the generated types`);
  return json;
}

export function redactedJson(type: ResourceType, resource: Resource): JsonObject {
  const json = envoyJson(type, resource);
  if (isJsonObject(json.tls_certificate)) json.tls_certificate.private_key = { inline_string: '[redacted]' };
  if (json.generic_secret) json.generic_secret = { secret: { inline_string: '[redacted]' } };
  return { '@type': TYPE_URLS[type], ...json };
}

// What xDS would deliver, folded into one bootstrap that needs no control plane.

export interface StandIn {
  readonly certificate: string;
  readonly key: string;
}

/** `standIn` takes the place of every certificate and key, for output that may end up in a log. Other secrets become random. */
export function staticConfig(resources: Resources, standIn: StandIn | undefined): JsonObject {
  const one = (type: ResourceType, name: JsonValue | undefined): JsonObject => {
    const resource = resources.get(type, String(name));
    if (!resource) throw new Error(`${JSON.stringify(name)} is missing from the ${type}`);
    return envoyJson(type, resource);
  };
  const all = (type: ResourceType) =>
    resources
      .names(type)
      .sort()
      .map((name) => one(type, name));
  // As over xDS, a route to a missing backend answers 503 and does not spoil its table.
  const table = (name: JsonValue | undefined) => inline({ ...one('routes', name), validate_clusters: false });
  const scopes = () =>
    all('scopes').map(({ route_configuration_name: name, ...scope }) => ({
      ...scope,
      route_configuration: table(name),
    }));

  const inline = (value: JsonValue): JsonValue => {
    if (Array.isArray(value)) return value.map(inline);
    return isJsonObject(value) ? inlineObject(value) : value;
  };
  const inlineObject = (value: JsonObject): JsonObject => {
    // Without its source, the name of a secret means a static one.
    const { rds, scoped_rds, rds_config_source, sds_config, eds_cluster_config, config_discovery, ...rest } = value;
    return {
      ...Object.fromEntries(Object.entries(rest).map(([key, each]) => [key, inline(each)])),
      ...(isJsonObject(rds) && { route_config: table(rds.route_config_name) }),
      ...(scoped_rds !== undefined && { scoped_route_configurations_list: { scoped_route_configurations: scopes() } }),
      ...(config_discovery !== undefined && inlineObject(one('filters', value.name))),
      ...(eds_cluster_config !== undefined && { type: 'STATIC', load_assignment: one('endpoints', value.name) }),
    };
  };
  const secrets = all('secrets').map((secret) => {
    // The gateways' password would let anybody call the sign-in service.
    if (standIn && secret.generic_secret)
      return { ...secret, generic_secret: { secret: { inline_string: randomUUID() } } };
    if (!standIn || !secret.tls_certificate) return secret;
    const { certificate, key } = standIn;
    const pair = { certificate_chain: { inline_string: certificate }, private_key: { inline_string: key } };
    return { ...secret, tls_certificate: pair };
  });
  return {
    node: { id: 'rendered', cluster: 'rendered' },
    static_resources: { listeners: inline(all('listeners')), clusters: inline(all('clusters')), secrets },
  };
}
