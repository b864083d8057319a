// Fulfils Knative Certificates, and reports on them as Serving does for cert-manager.
import { randomUUID } from 'node:crypto';
import { CERTIFICATES, pathOf } from '../../src/api/names.ts';
import { testAuthority, tlsSecret } from './certificates.ts';
import { service } from './objects.ts';
import { pause, waitFor } from './wait.ts';

const ISSUING = { status: 'False', reason: 'DoesNotExist', message: 'Issuing certificate as Secret does not exist' };
/** Serving ships a Certificate for its own components. */
const PUBLIC = 'networking.knative.dev/certificate-type!=system-internal';

/**
 * Takes up the public Certificates in Serving's namespace. A host is certified once its HTTP-01 challenge has been fetched
 * through the gateway. A wildcard needs no challenge, and stays in progress while its name is in `stalled`.
 */
export async function startIssuer(portico) {
  const { client } = portico.cluster;
  const namespace = 'knative-serving';
  const authority = await testAuthority();
  const stopping = new AbortController();
  const solver = await portico.backend(undefined, 'solver');
  await portico.apply(service(`${namespace}/solver`, solver, { port: 8089 }));

  const issuer = {
    authority,
    stalled: new Set(),
    /** The DNS name of each Certificate that was ever asked for. */
    asked: [],
    /** The URL of each challenge that was answered. */
    solved: [],
    list: () => client.list(CERTIFICATES, { namespace, labelSelector: PUBLIC }),
    report({ metadata: { name } }, ready, http01Challenges = []) {
      const conditions = [{ type: 'Ready', lastTransitionTime: new Date().toISOString(), ...ready }];
      const status = pathOf(CERTIFICATES, { namespace, name, subresource: 'status' });
      return client.patch(status, { status: { conditions, http01Challenges } });
    },
    stop() {
      stopping.abort();
      solver.stop();
    },
  };

  async function fulfil(certificate) {
    const { dnsNames, secretName } = certificate.spec;
    const [dnsName] = dnsNames;
    if (dnsName.startsWith('*.')) {
      await issuer.report(certificate, ISSUING);
      issuer.asked.push(dnsName);
      while (issuer.stalled.has(dnsName) && !stopping.signal.aborted) await pause(50, stopping.signal);
    } else {
      const url = `http://${dnsName}/.well-known/acme-challenge/${randomUUID()}`;
      issuer.asked.push(dnsName);
      await issuer.report(certificate, ISSUING, [
        { url, serviceName: 'solver', serviceNamespace: namespace, servicePort: 8089 },
      ]);
      await waitFor(`the challenge ${url}`, async () => (await portico.reach(url)) === 'solver');
      issuer.solved.push(url);
    }
    await portico.apply(tlsSecret(namespace, secretName, await authority.issue(dnsNames)));
    await issuer.report(certificate, { status: 'True', reason: '', message: '' });
  }

  const complain = (error) => void (stopping.signal.aborted || console.error(`the test issuer: ${error}`));
  void (async () => {
    const seen = new Set();
    while (!stopping.signal.aborted) {
      for (const certificate of (await issuer.list().catch(complain)) ?? []) {
        if (seen.has(certificate.metadata.uid)) continue;
        seen.add(certificate.metadata.uid);
        fulfil(certificate).catch(complain);
      }
      await pause(100, stopping.signal);
    }
  })();
  return issuer;
}
