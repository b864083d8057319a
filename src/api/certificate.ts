import { z } from 'zod';
import { idOf, type Manifest } from './manifest.ts';
import { type Condition, conditionSchema, readyCondition } from './status.ts';

/** Marks the Certificates that this controller made, and so may delete. Stored in users' clusters. */
export const MANAGED_LABEL = 'portico.knative.dev/managed';
export const CERTIFICATE_TYPE_LABEL = 'networking.knative.dev/certificate-type';
export const EXTERNAL_TYPE = 'external-domain';
export const CERTIFICATE_CLASS_ANNOTATION = 'networking.knative.dev/certificate.class';

/** Enough for DNS-01, which waits for a record to spread. */
export const ISSUING_MINUTES = 15;
const UNATTENDED_MINUTES = 1;

/**
 * cert-manager's reasons for Ready=False while it issues, which Serving passes on as failures. They stay the same when
 * the issuing fails, so only time tells the two apart.
 */
const IN_PROGRESS = new Set([
  'DoesNotExist',
  'Issuing',
  'MissingData',
  'InvalidKeyPair',
  'InvalidCertificate',
  'SecretMismatch',
  'IncorrectIssuer',
  'IncorrectCertificate',
  'RequestChanged',
]);

const challenge = z.object({
  url: z.string().default(''),
  serviceName: z.string().default(''),
  serviceNamespace: z.string().optional(),
  servicePort: z.union([z.number(), z.string()]).default(0),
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
  /** It is for public hosts, not for cluster-local ones or Knative's own components. */
  readonly external: boolean;
  readonly certificateClass: string | undefined;
  readonly dnsNames: readonly string[];
  /** The `namespace/name` of the Secret that it fills. */
  readonly secret: string;
  /** `unattended`: no issuer has taken it up. */
  readonly state: 'unattended' | 'pending' | 'ready' | 'failed';
  /** When it has been unattended or pending for too long, as a `Date.now()`. */
  readonly overdueAt: number;
  readonly message: string;
  readonly challenges: readonly z.infer<typeof challenge>[];
}

export function parseCertificate(manifest: Manifest): Certificate {
  const { name, namespace = 'default', uid = '', labels, annotations, creationTimestamp } = manifest.metadata;
  const { spec, status } = certificate.parse(manifest);
  const ready = readyCondition(status ?? {});
  const state = stateOf(ready);
  // The time is read from the object, so that a restart or another replica does not start it again.
  const since = Date.parse(ready?.lastTransitionTime ?? creationTimestamp ?? '') || Date.now();
  const minutes = { unattended: UNATTENDED_MINUTES, pending: ISSUING_MINUTES, ready: Infinity, failed: Infinity };
  return {
    id: idOf({ namespace, name }),
    namespace,
    name,
    uid,
    managed: labels?.[MANAGED_LABEL] === 'true',
    external: (labels?.[CERTIFICATE_TYPE_LABEL] ?? EXTERNAL_TYPE) === EXTERNAL_TYPE,
    certificateClass: annotations?.[CERTIFICATE_CLASS_ANNOTATION],
    dnsNames: spec.dnsNames,
    secret: idOf({ namespace, name: spec.secretName }),
    state,
    overdueAt: since + minutes[state] * 60_000,
    message: ready?.message || ready?.reason || '',
    challenges: status?.http01Challenges ?? [],
  };
}

function stateOf(ready: Condition | undefined): Certificate['state'] {
  if (!ready) return 'unattended';
  if (ready.status === 'True') return 'ready';
  return ready.status === 'False' && !IN_PROGRESS.has(ready.reason ?? '') ? 'failed' : 'pending';
}
