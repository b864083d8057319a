import type { V1Container, V1EnvVarSource, V1Pod } from '@kubernetes/client-node';
import { downwardValue } from './downward-api.ts';
import { readSource, type Sources } from './sources.ts';

export type Environment = Record<string, string>;

export function declaredEnvironment(pod: V1Pod, container: V1Container, sources: Sources): Environment {
  const namespace = pod.metadata?.namespace;
  const environment: Environment = {};

  function valueFrom(source: V1EnvVarSource): string | undefined {
    const selector = source.secretKeyRef ?? source.configMapKeyRef;
    if (!selector) return downwardValue(source, pod, container);
    const kind = source.secretKeyRef ? 'Secret' : 'ConfigMap';
    const items = [{ key: selector.key, path: selector.key }];
    return readSource(sources, { ...selector, kind, namespace, items })[0]?.[1].toString();
  }

  for (const { prefix = '', secretRef, configMapRef } of container.envFrom ?? []) {
    const kind = secretRef ? 'Secret' : 'ConfigMap';
    for (const [key, value] of readSource(sources, { ...(secretRef ?? configMapRef), kind, namespace })) {
      environment[prefix + key] = value.toString();
    }
  }
  for (const variable of container.env ?? []) {
    const value = variable.valueFrom ? valueFrom(variable.valueFrom) : expand(variable.value ?? '', environment);
    if (value !== undefined) environment[variable.name] = value;
  }
  return environment;
}

/** Replaces `$(NAME)`. An unknown name stays as written, and `$$` is a literal `$`. */
export function expand(text: string, environment: Environment): string {
  return text.replace(/\$\$|\$\(([^)]+)\)/g, (match, name?: string) => (name ? (environment[name] ?? match) : '$'));
}
