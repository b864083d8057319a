// What the checks of `doctor` have in common. A finding is one row of its output.

import { z } from 'zod';
import { configMapData, type Manifest } from '../../api/manifest.ts';
import { CONFIG_MAPS, type Installation, pathOf, SAVED_SETTINGS_NAME, SETTINGS_NAME } from '../../api/names.ts';
import type { KubeClient } from '../../kube/client.ts';
import { hasStatus } from '../../kube/transport.ts';
import { parseSettings } from '../../settings/settings.ts';

export interface Cluster extends Installation {
  readonly client: KubeClient;
}

export interface Finding {
  readonly check: string;
  /** Only `error` fails the command. */
  readonly level: 'ok' | 'warning' | 'error';
  readonly message: string;
  readonly fix?: string;
  /** The Services, DomainMappings and Dispatchers that an upgrade would affect, named as the owners of routes are. */
  readonly owners?: readonly string[];
}

export function ok(check: string, message: string): Finding {
  return { check, level: 'ok', message };
}

export function warning(check: string, message: string, fix: string): Finding {
  return { check, level: 'warning', message, fix };
}

export function error(check: string, message: string, fix: string): Finding {
  return { check, level: 'error', message, fix };
}

/** Turns a refusal by the API server into a warning, and throws any other failure. */
export function unlessForbidden(check: string, findings: Promise<Finding | Finding[]>): Promise<Finding | Finding[]> {
  return findings.catch((failure: Error) => {
    if (!hasStatus(failure, 403)) throw failure;
    return warning(check, `not checked: ${failure.message}`, 'run doctor as a user who may do that');
  });
}

const variableSchema = z.object({ name: z.string(), value: z.string().optional(), valueFrom: z.unknown().optional() });
const podSchema = z.object({ containers: z.array(z.object({ env: z.array(variableSchema).default([]) })) });
const deploymentSchema = z.object({
  spec: z.object({ replicas: z.number().default(1), template: z.object({ spec: podSchema }) }),
  status: z.object({ readyReplicas: z.number().default(0) }),
});

export function parseDeployment(manifest: Manifest) {
  const { spec, status } = deploymentSchema.parse(manifest);
  return {
    wanted: spec.replicas,
    ready: status.readyReplicas,
    env: spec.template.spec.containers.flatMap(({ env }) => env),
  };
}

/** The data of a ConfigMap in the controller's namespace, if that exists. */
export async function readConfigMap({ client, systemNamespace }: Cluster, name: string) {
  const manifest = await client.get(pathOf(CONFIG_MAPS, { namespace: systemNamespace, name }));
  return manifest && configMapData(manifest);
}

/** Reads config-portico, which is `own`. Without it, the saved settings stay in force, or else the defaults. */
export async function readSettings(cluster: Cluster) {
  const { client, systemNamespace: namespace } = cluster;
  const own = await client.get(pathOf(CONFIG_MAPS, { namespace, name: SETTINGS_NAME }));
  const data = own ? configMapData(own) : ((await readConfigMap(cluster, SAVED_SETTINGS_NAME)) ?? {});
  return { own, data, ...parseSettings(data) };
}
