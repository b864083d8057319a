import type { Socket } from 'node:dgram';
import type { V1ConfigMap, V1EndpointSlice, V1Pod, V1Secret, V1Service } from '@kubernetes/client-node';
import { CONFIG_MAPS, ENDPOINT_SLICES, PODS, SECRETS, SERVICES } from '../../../src/api/names.ts';
import { NODE_NAME, type Site } from './control-plane.ts';
import { serveDns } from './dns.ts';
import { provideLoadBalancers } from './load-balancer.ts';
import { type Connection, Mirror } from './mirror.ts';
import type { Images } from './pods/images.ts';
import type { NodeContext } from './pods/launch.ts';
import { Pod } from './pods/pod.ts';
import { servePortForward } from './pods/port-forward.ts';

/** kube-proxy passes over Services with this label, and so does the node's DNS. */
const OTHER_PROXY_LABEL = 'service.kubernetes.io/service-proxy-name';

/** All that stock programs cannot do without containers: the scheduler, the kubelet, DNS and a load balancer. */
export class LocalNode {
  readonly #context: NodeContext;
  readonly #mirrors;
  readonly #pods = new Map<string, Pod>();
  readonly #lives = new Set<Promise<void>>();
  #dns: Socket | undefined;
  #stopPortForward: (() => void) | undefined;

  constructor(connection: Connection, site: Site, images: Images) {
    this.#mirrors = {
      ConfigMap: new Mirror<V1ConfigMap>(connection, CONFIG_MAPS),
      Secret: new Mirror<V1Secret>(connection, SECRETS),
      services: new Mirror<V1Service>(connection, SERVICES, `!${OTHER_PROXY_LABEL}`),
      slices: new Mirror<V1EndpointSlice>(connection, ENDPOINT_SLICES, 'service.kubernetes.io/headless'),
      pods: new Mirror<V1Pod>(connection, PODS),
    };
    this.#context = { ...connection, site, images, sources: this.#mirrors };
  }

  get pods(): Pod[] {
    return [...this.#pods.values()];
  }

  async start(): Promise<void> {
    const { client, site } = this.#context;
    await client.create('/api/v1/nodes', {
      metadata: { name: NODE_NAME, labels: { 'kubernetes.io/hostname': NODE_NAME, 'kubernetes.io/os': 'linux' } },
      status: {
        addresses: site.plans.map(({ node }) => ({ type: 'InternalIP', address: node })),
        daemonEndpoints: { kubeletEndpoint: { Port: 10250 } },
        conditions: [{ type: 'Ready', status: 'True' }],
      },
    });
    provideLoadBalancers(this.#context, this.#mirrors.services);
    this.#mirrors.pods.onChange((id, object) => this.#sync(id, object));
    this.#dns = await serveDns(site, this.#mirrors);
    this.#stopPortForward = await servePortForward(site.plans[0].node, (id) => this.#pods.get(id));
    await Promise.all(Object.values(this.#mirrors).map((mirror) => mirror.start()));
  }

  async stop(): Promise<void> {
    for (const mirror of Object.values(this.#mirrors)) mirror.stop();
    for (const pod of this.#pods.values()) pod.abandon();
    await Promise.all(this.#lives);
    this.#dns?.close();
    this.#stopPortForward?.();
  }

  #sync(id: string, object: V1Pod | undefined): void {
    const known = this.#pods.get(id);
    if (known && object && known.object.metadata?.uid === object.metadata?.uid) {
      known.update(object);
      return;
    }
    known?.abandon();
    this.#pods.delete(id);
    if (!object) return;
    const pod = new Pod(this.#context, object);
    const life: Promise<void> = pod
      .run()
      .catch((err) => this.#context.log.error({ err, pod: id }, 'cannot clean up'))
      .finally(() => this.#lives.delete(life));
    this.#pods.set(id, pod);
    this.#lives.add(life);
  }
}
