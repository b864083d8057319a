import { once } from 'node:events';
import { get } from 'node:http';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import type { V1Deployment } from '@kubernetes/client-node';
import { startCluster } from '../cluster/cluster.ts';
import { type Daemon, startDaemon } from '../cluster/daemon.ts';
import { ip } from '../cluster/network.ts';
import type { Pod } from '../cluster/pods/pod.ts';
import { inRepository, typescriptCommand } from '../programs/repository.ts';
import { type Contender, imageOf, onEqualTerms, partsOf } from './contender.ts';
import { type Cores, divideCores } from './cores.ts';
import { Population } from './population.ts';
import { BACKEND_RANGE, type RequestTarget } from './workload.ts';

/** A cluster with one contender installed. */
export interface Testbed {
  readonly contender: Contender;
  readonly population: Population;
  readonly controller: Pod;
  readonly gateway: Pod;
  readonly backend: Daemon;
  readonly cores: Cores;
  /** The gateway pod's own address and public port, which keeps kube-proxy out of the figures. */
  readonly origin: string;
}

export async function startTestbed(contender: Contender, concurrency: number): Promise<Testbed> {
  const manifests = onEqualTerms(contender.manifests, concurrency);
  const parts = partsOf(manifests);
  const cluster = await startCluster({
    images: contender.controller ? { [imageOf(parts.controller)]: [contender.controller] } : {},
  });
  await ip([`route add local ${BACKEND_RANGE} dev lo`]);
  const backend = startDaemon(
    typescriptCommand(inRepository('hack/bench/backend.ts')),
    join(cluster.logFolder, 'backend.log'),
  );
  await cluster.installNetworking();
  await cluster.install(manifests);

  const podOf = ({ metadata }: V1Deployment) => {
    const [pod] = cluster.pods(metadata?.namespace ?? 'default', metadata?.name);
    if (!pod) throw new Error(`Deployment "${metadata?.name}" has no pod`);
    return pod;
  };
  const gateway = podOf(parts.gateway);
  const target = parts.publicService.spec?.ports?.find(({ port }) => port === 80)?.targetPort ?? 80;
  const port = gateway.object.spec?.containers[0]?.ports?.find(({ name }) => name === target)?.containerPort ?? target;
  const population = new Population(cluster.client, contender.ingressClass);
  await population.start();
  return {
    contender,
    population,
    controller: podOf(parts.controller),
    gateway,
    backend,
    cores: divideCores(concurrency),
    origin: `http://${gateway.address}:${port}`,
  };
}

/** Returns the address of the backend that answered. */
export async function fetchThrough({ origin }: Testbed, { host, path }: RequestTarget): Promise<string> {
  const [response] = await once(
    get(origin + path, { headers: { host }, signal: AbortSignal.timeout(30_000) }),
    'response',
  );
  const body = await text(response);
  if (response.statusCode !== 200) throw new Error(`${host}${path} gave ${response.statusCode} ${body}`);
  return body;
}
