// What the checks of `doctor` have in common. A finding is one row of its output.

import { configMapData } from '../../api/manifest.ts';
import type { Installation } from '../../api/names.ts';
import { CONFIG_MAPS, pathOf } from '../../api/resources.ts';
import type { KubeClient } from '../../kube/client.ts';
import { hasStatus } from '../../kube/transport.ts';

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
export function notChecked(check: string, failure: Error): Finding {
  if (!hasStatus(failure, 403)) throw failure;
  return warning(check, `not checked: ${failure.message}`, 'run doctor as a user who may do that');
}

/** The data of a ConfigMap in the controller's namespace, if that exists. */
export async function readConfigMap(client: KubeClient, { systemNamespace }: Installation, name: string) {
  const manifest = await client.get(pathOf(CONFIG_MAPS, { namespace: systemNamespace, name }));
  return manifest && configMapData(manifest);
}
