import { isIPv6 } from 'node:net';
import { BY_KEY } from '../api/manifest.ts';
import type { EndpointSlice, SliceEndpoint } from '../api/service.ts';
import { Collection, Index } from '../model/collection.ts';
import type { Backend } from '../model/rule.ts';

export interface Endpoint {
  readonly address: string;
  readonly port: number;
}

/** EndpointSlices by their Service. No rule holds their addresses, so a change goes straight to the gateways. */
export class Endpoints {
  readonly slices = new Collection<EndpointSlice>();
  readonly #byService = new Index(this.slices, ({ service }) => [service]);

  /**
   * Where to send a Service's requests, in a stable order and without duplicates. As in kube-proxy, terminating pods
   * serve while there is no ready one. A dual-stack pod counts once.
   */
  of(service: string, portName: string, preferIpv6: boolean): Endpoint[] {
    const all = this.#byService.get(service).flatMap(({ ports, endpoints }) => {
      const port = ports.find(({ name }) => name === portName)?.port;
      return port === undefined ? [] : endpoints.map(({ address, ready }) => ({ address, port, ready }));
    });
    const chosen = preferring(
      preferring(all, ({ ready }) => ready),
      ({ address }) => isIPv6(address) === preferIpv6,
    );
    const unique = new Map(chosen.map(({ address, port }) => [`${address} ${port}`, { address, port }]));
    return [...unique].sort(BY_KEY).map(([, endpoint]) => endpoint);
  }

  /** Returns the first Service among these backends that has nowhere to send a request. */
  firstWithout(backends: readonly Backend[]): string | undefined {
    for (const { target } of backends) {
      if (!('service' in target)) continue;
      const serves = ({ ports, endpoints }: EndpointSlice) =>
        endpoints.length > 0 && ports.some(({ name }) => name === target.portName);
      if (!this.#byService.get(target.service).some(serves)) return target.service;
    }
    return undefined;
  }

  /** The ready pods of a Service, each once. */
  readyPods(service: string, preferIpv6: boolean): SliceEndpoint[] {
    const ready = this.#byService
      .get(service)
      .flatMap(({ endpoints }) => endpoints.filter((endpoint) => endpoint.ready));
    const chosen = preferring(ready, ({ address }) => isIPv6(address) === preferIpv6);
    return [...new Map(chosen.map((endpoint) => [endpoint.address, endpoint])).values()];
  }
}

function preferring<T>(items: readonly T[], isPreferred: (item: T) => boolean): readonly T[] {
  return items.some(isPreferred) ? items.filter(isPreferred) : items;
}
