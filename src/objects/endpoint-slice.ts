import { isIP } from 'node:net';
import { z } from 'zod';
import { idOf, type Manifest } from './manifest.ts';
import { portNumber } from './service.ts';

const flag = z.union([z.boolean(), z.stringbool()]).nullish();

const slice = z.object({
  ports: z.array(z.object({ name: z.string().nullish(), port: portNumber.nullish() })).nullish(),
  endpoints: z
    .array(
      z.object({
        addresses: z.array(z.string().trim()),
        conditions: z.object({ ready: flag, serving: flag, terminating: flag }).nullish(),
        targetRef: z.object({ name: z.string().optional() }).nullish(),
      }),
    )
    .nullish(),
});

export interface SliceEndpoint {
  readonly address: string;
  /** False for a pod that is terminating and still serves. Other unready endpoints are left out. */
  readonly ready: boolean;
  readonly pod: string | undefined;
}

export interface EndpointSlice {
  /** The `namespace/name` of its Service. */
  readonly service: string;
  readonly ports: readonly { readonly name: string; readonly port: number }[];
  readonly endpoints: readonly SliceEndpoint[];
}

/** Undefined for a slice that belongs to no Service. Throws on a shape that an API server would not have accepted. */
export function parseEndpointSlice(manifest: Manifest): EndpointSlice | undefined {
  const name = manifest.metadata.labels?.['kubernetes.io/service-name'];
  if (!name) return undefined;
  const { ports, endpoints } = slice.parse(manifest);
  return {
    service: idOf({ namespace: manifest.metadata.namespace, name }),
    ports: (ports ?? []).flatMap((each) => (each.port ? [{ name: each.name ?? '', port: each.port }] : [])),
    // Only an endpoint's first address has a meaning, and an absent `ready` or `serving` counts as true.
    endpoints: (endpoints ?? []).flatMap(({ addresses: [address], conditions, targetRef }) => {
      const ready = conditions?.ready ?? true;
      const draining = conditions?.terminating === true && (conditions.serving ?? true);
      return address && isIP(address) && (ready || draining) ? [{ address, ready, pod: targetRef?.name }] : [];
    }),
  };
}
