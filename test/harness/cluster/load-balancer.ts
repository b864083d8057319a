import type { V1Service } from '@kubernetes/client-node';
import { pathOf, SERVICES } from '../../../src/api/names.ts';
import type { Connection, Mirror } from './mirror.ts';

/** Cluster IPs are reachable from the node, so each can stand for its Service's external address. */
export function provideLoadBalancers({ client, log }: Connection, services: Mirror<V1Service>): void {
  services.onChange((id, service) => {
    if (service?.spec?.type !== 'LoadBalancer' || service.status?.loadBalancer?.ingress?.length) return;
    // In the default mode kube-proxy would add rules for an address that already has them.
    const ingress = service.spec.clusterIPs?.map((ip) => ({ ip, ipMode: 'Proxy' }));
    client
      .patch(pathOf(SERVICES, { ...service.metadata, subresource: 'status' }), {
        status: { loadBalancer: { ingress } },
      })
      .catch((err) => log.warn({ err, service: id }, 'cannot publish the address'));
  });
}
