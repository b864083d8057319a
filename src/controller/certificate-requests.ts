import { ApiError } from '../kube/client.ts';
import { CERTIFICATES, pathOf } from '../kube/resources.ts';
import { CERTIFICATE_CLASS_ANNOTATION, MANAGED_LABEL } from '../objects/certificate.ts';
import { certificateName } from '../routing/host-tls.ts';
import { wantedCertificates } from '../routing/wildcards.ts';
import type { Context } from './context.ts';

const DELAY_MS = 200;

/** Creates the Certificates that are needed, and deletes those of ours that no longer are. */
export function requestCertificates({ client, reconciler, chore, log }: Context): void {
  const { router, facts } = reconciler.inputs;
  const namespace = facts.installation.systemNamespace;

  const request = chore('ask for certificates', DELAY_MS, async () => {
    reconciler.flush();
    const wanted = new Map(
      [...wantedCertificates(router, facts, facts.namespaces)].map((each) => [certificateName(each), each]),
    );
    const annotations = { [CERTIFICATE_CLASS_ANNOTATION]: facts.network.certificateClass };
    const present = [...facts.sharedCertificates.values()].filter((each) => each.namespace === namespace);

    for (const { name, uid, managed, certificateClass } of present) {
      const needed = wanted.delete(name);
      if (!managed || !reconciler.leading) continue;
      if (!needed) {
        await client.delete(pathOf(CERTIFICATES, { namespace, name }), { uid });
        log.info({ certificate: name }, 'deleted a Certificate that is no longer needed');
      } else if (certificateClass !== facts.network.certificateClass) {
        await client.patch(pathOf(CERTIFICATES, { namespace, name }), { metadata: { annotations } });
      }
    }
    for (const [name, dnsName] of wanted) {
      if (!reconciler.leading) return;
      const labels = { [MANAGED_LABEL]: 'true', 'networking.knative.dev/certificate-type': 'external-domain' };
      const domain = dnsName.replace(/^\*\./, '');
      const certificate = {
        apiVersion: CERTIFICATES.apiVersion,
        kind: CERTIFICATES.kind,
        metadata: { name, labels, annotations },
        // Serving builds a short common name from `domain` when the DNS name is too long for one.
        spec: {
          dnsNames: [dnsName],
          secretName: name,
          domain: facts.network.domains.find((each) => domain.endsWith(`.${each}`)) ?? domain,
        },
      };
      try {
        await client.create(pathOf(CERTIFICATES, { namespace }), certificate);
        log.info({ certificate: name, dnsName }, 'asked for a certificate');
      } catch (error) {
        if (!(error instanceof ApiError && error.status === 409)) throw error;
      }
    }
  });

  reconciler.on('pass', (changes, pending) => {
    const hostsMatter = facts.settings['wildcard-certificates'] === 'auto';
    const hostsChanged = changes.sections.length > 0 || changes.tls.size > 0 || pending.namespaces.size > 0;
    if (pending.gateway || pending.certificates || (hostsMatter && hostsChanged)) request.request();
  });
}
