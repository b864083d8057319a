import { z } from 'zod';
import { ROUTE_LABEL, SERVICE_LABEL } from './kingress.ts';
import type { Manifest } from './manifest.ts';
import { DISPATCHER_LABEL } from './names.ts';

export const portNumber = z.coerce.number().int().min(1).max(65535);

const serviceSpec = z.object({
  type: z.string().nullish(),
  externalName: z.string().nullish(),
  ipFamilies: z.array(z.string()).nullish(),
  ports: z
    .array(
      z.object({
        name: z.string().nullish(),
        port: portNumber,
        protocol: z.string().nullish(),
        appProtocol: z.string().nullish(),
      }),
    )
    .nullish(),
});

const service = z.object({ spec: serviceSpec });

export interface ServicePort {
  readonly name: string;
  readonly port: number;
  readonly h2c: boolean;
}

export interface Service {
  /** Only TCP ports are listed. */
  readonly ports: readonly ServicePort[];
  readonly externalName: string | undefined;
  /** Whether Serving made it to stand for a Route. */
  readonly placeholder: boolean;
  /** The Knative Service whose revision it leads to, if Serving made it for one. */
  readonly knativeService: string | undefined;
  /** The Dispatcher that it was made for, if any. */
  readonly dispatcher: string | undefined;
  readonly ipFamilies: readonly string[];
}

/** Throws on a shape that an API server would not have accepted. */
export function parseService(manifest: Manifest): Service {
  const { spec } = service.parse(manifest);
  return {
    ports: (spec.ports ?? [])
      .filter(({ protocol }) => (protocol ?? 'TCP').toUpperCase() === 'TCP')
      .map(({ name, port, appProtocol }) => ({
        name: name ?? '',
        port,
        h2c: name === 'http2' || name === 'h2c' || appProtocol === 'kubernetes.io/h2c',
      })),
    externalName: spec.type?.trim().toLowerCase() === 'externalname' ? (spec.externalName ?? '') : undefined,
    placeholder: manifest.metadata.labels?.[ROUTE_LABEL] !== undefined,
    knativeService: manifest.metadata.labels?.[SERVICE_LABEL],
    dispatcher: manifest.metadata.labels?.[DISPATCHER_LABEL],
    ipFamilies: spec.ipFamilies ?? [],
  };
}
