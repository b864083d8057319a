// What xDS would deliver, folded into one bootstrap that needs no control plane.
import { randomUUID } from 'node:crypto';
import type { JsonObject, JsonValue } from '@bufbuild/protobuf';
import type { Resources, ResourceType } from '../envoy/resources.ts';
import { envoyJson, isJsonObject } from './envoy-json.ts';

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
    // A known session key would let anybody sign in to a gateway that is run on this output.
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
