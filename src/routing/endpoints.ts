import { isIPv6 } from 'node:net';
import type { EndpointSlice, SliceEndpoint } from '../objects/endpoint-slice.ts';
import { BY_KEY } from '../objects/order.ts';

export interface Endpoint {
  readonly address: string;
  readonly port: number;
}

/** EndpointSlices by their Service. They go straight to the gateways: no rule depends on their addresses. */
export class Endpoints {
  readonly #slices = new Map<string, EndpointSlice>();
  readonly #byService = new Map<string, readonly EndpointSlice[]>();

  /** Returns the Services that are affected. */
  set(id: string, slice: EndpointSlice | undefined): string[] {
    const previous = this.#slices.get(id);
    if (previous) {
      const others = this.#of(previous.service).filter((other) => other !== previous);
      if (others.length > 0) this.#byService.set(previous.service, others);
      else this.#byService.delete(previous.service);
      this.#slices.delete(id);
    }
    if (slice) {
      this.#slices.set(id, slice);
      this.#byService.set(slice.service, this.#of(slice.service).concat(slice));
    }
    return [...new Set([previous?.service, slice?.service])].filter((service) => service !== undefined);
  }

  /**
   * Where to send a Service's requests, in a stable order and without duplicates. As in kube-proxy, terminating pods
   * serve while there is no ready one. A dual-stack pod counts once.
   */
  of(service: string, portName: string, preferIpv6: boolean): Endpoint[] {
    const all = this.#of(service).flatMap(({ ports, endpoints }) => {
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

  has(service: string): boolean {
    return this.#of(service).some(({ endpoints }) => endpoints.length > 0);
  }

  /** The ready pods of a Service, each once. */
  readyPods(service: string, preferIpv6: boolean): SliceEndpoint[] {
    const ready = this.#of(service).flatMap(({ endpoints }) => endpoints.filter((endpoint) => endpoint.ready));
    const chosen = preferring(ready, ({ address }) => isIPv6(address) === preferIpv6);
    return [...new Map(chosen.map((endpoint) => [endpoint.address, endpoint])).values()];
  }

  #of(service: string): readonly EndpointSlice[] {
    return this.#byService.get(service) ?? [];
  }
}

function preferring<T>(items: readonly T[], isPreferred: (item: T) => boolean): readonly T[] {
  return items.some(isPreferred) ? items.filter(isPreferred) : items;
}
