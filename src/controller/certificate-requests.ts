import { isDeepStrictEqual } from 'node:util';
import { ApiError } from '../kube/api-error.ts';
import type { KubeClient } from '../kube/client.ts';
import { CERTIFICATES, pathOf } from '../kube/resources.ts';
import {
  CERTIFICATE_CLASS_ANNOTATION,
  CERTIFICATE_TYPE_LABEL,
  type Certificate,
  EXTERNAL_TYPE,
  MANAGED_LABEL,
} from '../objects/certificate.ts';
import { certificateName } from '../routing/certificates.ts';
import { wantedCertificates } from '../routing/wanted-certificates.ts';
import type { Configuration } from '../routing/world.ts';
import type { Context } from './context.ts';

const DELAY_MS = 200;
/** A timestamp from a clock that is far off must not overflow the timer. */
const MAX_SLEEP_MS = 3_600_000;

/** Its name and labels are stored in users' clusters: a change would reissue every certificate, or orphan it. */
export function certificateFor(
  dnsName: string,
  { network, installation }: Pick<Configuration, 'network' | 'installation'>,
) {
  const name = certificateName(dnsName);
  const base = dnsName.replace(/^\*\./, '');
  return {
    apiVersion: CERTIFICATES.apiVersion,
    kind: CERTIFICATES.kind,
    metadata: {
      namespace: installation.systemNamespace,
      name,
      labels: { [MANAGED_LABEL]: 'true', [CERTIFICATE_TYPE_LABEL]: EXTERNAL_TYPE },
      annotations: { [CERTIFICATE_CLASS_ANNOTATION]: network.certificateClass },
    },
    // Serving builds a short common name from `domain` when the DNS name is too long for one.
    spec: {
      dnsNames: [dnsName],
      secretName: name,
      domain: network.domains.find((each) => base.endsWith(`.${each}`)) ?? base,
    },
  };
}

/** Creates the Certificates that are needed, and deletes those of ours that no longer are. */
export function requestCertificates({ client, reconciler, chore, log }: Context): void {
  const { router, facts } = reconciler.inputs;
  let timer: NodeJS.Timeout | undefined;

  const wakeWhenOverdue = () => {
    const now = Date.now();
    const deadlines = [...facts.sharedCertificates.values()].map(({ overdueAt }) => overdueAt).filter((at) => at > now);
    const next = deadlines.reduce((first, at) => Math.min(first, at), Infinity);
    clearTimeout(timer);
    if (next < Infinity)
      timer = setTimeout(() => reconciler.reviewCertificates(), Math.min(next - now, MAX_SLEEP_MS)).unref();
  };

  const request = chore('ask for certificates', DELAY_MS, async () => {
    reconciler.flush();
    const wanted = [...wantedCertificates(router, facts, facts.namespaces)].map((each) => certificateFor(each, facts));
    const inSystem = [...facts.sharedCertificates.values()].filter(
      ({ namespace }) => namespace === facts.installation.systemNamespace,
    );
    const present = new Map(inSystem.map((each) => [each.name, each]));
    const needed = new Set(wanted.map(({ metadata }) => metadata.name));

    const writes = [
      ...wanted.map((desired) => async () => {
        const known = present.get(desired.metadata.name);
        if (known) return known.managed ? repair(client, known, desired) : undefined;
        await client.create(pathOf(CERTIFICATES, { namespace: desired.metadata.namespace }), desired);
        log.info({ certificate: desired.metadata.name, dnsNames: desired.spec.dnsNames }, 'asked for a certificate');
      }),
      ...inSystem
        .filter(({ managed, name }) => managed && !needed.has(name))
        .map(({ namespace, name, uid }) => async () => {
          await client.delete(pathOf(CERTIFICATES, { namespace, name }), { uid });
          log.info({ certificate: name }, 'deleted a Certificate that is no longer needed');
        }),
    ];
    // One that an admission policy refuses must not hold up the others. A conflict is our own write, not yet seen.
    const failures: unknown[] = [];
    for (const write of writes) {
      if (!reconciler.leading) return;
      await write().catch((error) => (error instanceof ApiError && error.status === 409) || failures.push(error));
    }
    if (failures.length > 0) throw failures[0];
  });

  wakeWhenOverdue();
  reconciler.on('pass', (changes, pending) => {
    if (pending.certificates) wakeWhenOverdue();
    const hostsMatter = facts.settings['wildcard-certificates'] === 'auto';
    const hostsChanged = changes.touched.size > 0 || changes.tls.size > 0 || pending.namespaces.size > 0;
    if (pending.gateway || pending.certificates || (hostsMatter && hostsChanged)) request.request();
  });
}

async function repair(client: KubeClient, known: Certificate, { metadata, spec }: ReturnType<typeof certificateFor>) {
  const intact =
    known.certificateClass === metadata.annotations[CERTIFICATE_CLASS_ANNOTATION] &&
    known.secret === known.id &&
    isDeepStrictEqual(known.dnsNames, spec.dnsNames);
  if (!intact) await client.patch(pathOf(CERTIFICATES, known), { metadata, spec });
}
