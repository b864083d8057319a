import { delimiter, dirname } from 'node:path';
import type { V1Container, V1Pod } from '@kubernetes/client-node';
import type { Argv } from '../../programs/run.ts';
import type { Site } from '../control-plane.ts';
import { resolverConfig } from '../dns.ts';
import type { Connection } from '../mirror.ts';
import type { Launch } from './container.ts';
import { declaredEnvironment, expand } from './environment.ts';
import { type Images, imageName, resolveCommand } from './images.ts';
import { type Mount, prepareRoot, uncovered } from './root.ts';
import type { Sources } from './sources.ts';

/** What the node offers to every pod. */
export interface NodeContext extends Connection {
  readonly site: Site;
  readonly images: Images;
  readonly sources: Sources;
}

export interface Placement {
  readonly pod: V1Pod;
  readonly container: V1Container;
  readonly enterSandbox: Argv;
  readonly rootFolder: string;
  readonly mounts: readonly Mount[];
}

export function hostnameOf({ metadata, spec }: V1Pod): string {
  return spec?.hostname ?? (metadata?.name ?? '').slice(0, 63).replace(/[-.]+$/, '');
}

/** Turns a container's specification into a command line and its environment. */
export function prepareLaunch({ site, images, sources }: NodeContext, placement: Placement): Launch {
  const { pod, container, enterSandbox, rootFolder, mounts } = placement;
  // A script that is the container's command finds the image's program on the PATH, as it does in a real image.
  const [entryPoint = ''] = images[imageName(container.image ?? '')] ?? [];
  const ownFolder = entryPoint.startsWith('/') ? [dirname(uncovered(entryPoint, mounts))] : [];
  const environment = {
    PATH: [...ownFolder, process.env.PATH].join(delimiter),
    HOME: '/tmp',
    HOSTNAME: hostnameOf(pod),
    KUBERNETES_SERVICE_HOST: site.plans[0].apiService,
    KUBERNETES_SERVICE_PORT: '443',
    ...declaredEnvironment(pod, container, sources),
  };
  const expanded = (words: string[] = []) => words.map((word) => expand(word, environment));
  const [program, args] = resolveCommand(
    images,
    container.image ?? '',
    expanded(container.command),
    expanded(container.args),
  );
  const enterRoot = prepareRoot({
    folder: rootFolder,
    readOnly: container.securityContext?.readOnlyRootFilesystem ?? false,
    workingDir: container.workingDir ?? '/',
    mounts,
    files: {
      '/etc/resolv.conf': resolverConfig(site, pod.metadata?.namespace ?? 'default'),
      '/etc/hosts': `127.0.0.1 localhost\n::1 localhost\n${pod.status?.podIP} ${hostnameOf(pod)}\n`,
    },
  });
  return {
    command: [...enterSandbox, ...enterRoot, ...program.map((word) => uncovered(word, mounts)), ...args],
    environment,
  };
}
