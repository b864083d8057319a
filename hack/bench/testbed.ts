import { join } from 'node:path';
import type { V1Deployment } from '@kubernetes/client-node';
import { createAuthority } from '../../src/pki/issue.ts';
import { type Cluster, startCluster } from '../../test/harness/cluster/cluster.ts';
import { type Daemon, startDaemon } from '../../test/harness/cluster/daemon.ts';
import { ip } from '../../test/harness/cluster/network.ts';
import type { Pod } from '../../test/harness/cluster/pods/pod.ts';
import { inRepository, typescriptCommand } from '../../test/harness/programs/repository.ts';
import { type Contender, imageOf, onEqualTerms, partsOf, type Terms } from './contender.ts';
import { type Cores, divideCores } from './cores.ts';
import { Population } from './population.ts';
import { AUDIENCE, BACKEND_RANGE, type Shape } from './workload.ts';

/** A cluster with one contender installed. */
export interface Testbed {
  readonly contender: Contender;
  readonly cluster: Cluster;
  readonly shape: Shape;
  readonly population: Population;
  readonly controller: Pod;
  readonly gateway: Pod;
  readonly backend: Daemon;
  readonly cores: Cores;
  /** The gateway pod's own address and public port, which keeps kube-proxy out of the figures. */
  readonly origin: string;
  readonly httpsPort: number;
  /** The certificate of the authority that has issued the Services' own. */
  readonly ca: string;
  /** The headers without which a request is refused. */
  readonly credentials: Record<string, string>;
}

export async function startTestbed(contender: Contender, terms: Terms): Promise<Testbed> {
  const manifests = onEqualTerms(contender.manifests, terms);
  const parts = partsOf(manifests);
  const cluster = await startCluster({
    images: contender.controller ? { [imageOf(parts.controller)]: contender.controller } : {},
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
  const podPort = (servicePort: number) => {
    const target = parts.publicService.spec?.ports?.find(({ port }) => port === servicePort)?.targetPort ?? servicePort;
    const named = gateway.object.spec?.containers[0]?.ports?.find(({ name }) => name === target);
    return named?.containerPort ?? Number(target);
  };
  const shape = {
    ingressClass: contender.ingressClass,
    hasCertificate: terms.certificates,
    hasPolicy: contender.variant === 'policies',
  };
  const authority = await createAuthority({ commonName: 'Benchmark CA' });
  const population = new Population(cluster.client, shape, authority);
  await population.start();
  return {
    contender,
    cluster,
    shape,
    population,
    controller: podOf(parts.controller),
    gateway,
    backend,
    cores: divideCores(terms.concurrency),
    origin: `http://${gateway.address}:${podPort(80)}`,
    httpsPort: podPort(443),
    ca: authority.certificate,
    credentials: shape.hasPolicy ? await requestCredentials(cluster) : {},
  };
}

/** Returns the header that presents a service account's token, which the benchmark's policies admit. */
async function requestCredentials(cluster: Cluster): Promise<Record<string, string>> {
  const token = await cluster.kubectl(['create', 'token', 'default', `--audience=${AUDIENCE}`, '--duration=24h']);
  return { authorization: `Bearer ${token.trim()}` };
}
