import { z } from 'zod';
import { conditionSchema, readyCondition } from './kingress-status.ts';
import { idOf, type Manifest } from './manifest.ts';

/** Marks the Certificates that this controller made, and so may delete. */
export const MANAGED_LABEL = 'portico.knative.dev/managed';

const challenge = z.object({
  url: z.string(),
  serviceName: z.string(),
  serviceNamespace: z.string().optional(),
  servicePort: z.union([z.number(), z.string()]),
});

const certificate = z.object({
  spec: z.object({ dnsNames: z.array(z.string().trim().toLowerCase()), secretName: z.string() }),
  status: z
    .object({ conditions: z.array(conditionSchema).optional(), http01Challenges: z.array(challenge).nullish() })
    .nullish(),
});

/** A Knative Certificate. */
export interface Certificate {
  readonly id: string;
  readonly namespace: string;
  readonly name: string;
  readonly uid: string;
  readonly managed: boolean;
  readonly certificateClass: string | undefined;
  readonly dnsNames: readonly string[];
  /** The `namespace/name` of the Secret that it fills. */
  readonly secret: string;
  readonly state: 'pending' | 'ready' | 'failed';
  readonly message: string;
  readonly challenges: readonly z.infer<typeof challenge>[];
}

export const CERTIFICATE_CLASS_ANNOTATION = 'networking.knative.dev/certificate.class';

export function parseCertificate(manifest: Manifest): Certificate {
  const { name, namespace = 'default', uid = '', labels, annotations } = manifest.metadata;
  const { spec, status } = certificate.parse(manifest);
  const ready = readyCondition(status ?? {});
  return {
    id: idOf({ namespace, name }),
    namespace,
    name,
    uid,
    managed: labels?.[MANAGED_LABEL] === 'true',
    certificateClass: annotations?.[CERTIFICATE_CLASS_ANNOTATION],
    dnsNames: spec.dnsNames,
    secret: idOf({ namespace, name: spec.secretName }),
    state: ready?.status === 'True' ? 'ready' : ready?.status === 'False' ? 'failed' : 'pending',
    message: ready?.message ?? ready?.reason ?? '',
    challenges: status?.http01Challenges ?? [],
  };
}
