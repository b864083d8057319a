// An in-process gateway, with an authority that its clients trust.
import { X509Certificate } from 'node:crypto';
import { startBackend } from './backend.ts';
import { knativeCertificate, testAuthority, tlsSecret } from './certificates.ts';
import { send } from './client.ts';
import { eventually, startGateway } from './gateway.ts';
import { kingress, path, rule, service } from './objects.ts';

export const AUTO = { 'wildcard-certificates': 'auto' };

/** A hand-written KIngress for one host, which leads to its namespace's Service `web`. */
export function site(id, host, secret, { prefix, ...more } = {}) {
  return kingress(id, rule(host, path('web', { path: prefix })), {
    ...(secret && { tls: { [host]: secret } }),
    ...more,
  });
}

/** The namespaces `shop` and `bank` each have a Service `web`. The options are those of `startGateway`. */
export async function startTlsGateway(t, { objects = [], ...options } = {}) {
  const authority = await testAuthority();
  const ca = authority.certificate;
  const backends = await Promise.all(
    ['shop', 'bank'].map(async (name) => service(`${name}/web`, await startBackend(t, name))),
  );
  const gateway = await startGateway(t, { ...options, objects: [...backends, ...objects] });
  const labels = new Map();

  const tls = {
    authority,
    ca,
    /** A Secret for these names. `presented` reports its certificate as `label`. */
    async secret(id, dnsNames, { label = id, ...more } = {}) {
      const issued = await authority.issue([dnsNames].flat(), more);
      labels.set(new X509Certificate(issued.certificate).fingerprint256, label);
      return tlsSecret(...id.split('/'), issued);
    },
    /** A Ready Certificate and its Secret. */
    issued: async (id, dnsName, { labels, ...more } = {}) => [
      knativeCertificate(id, dnsName, { labels }),
      await tls.secret(id, dnsName, more),
    ],
    /** The label of the certificate that a verifying client gets, or else the code of its error. */
    presented: (host, more, listener = gateway.external) =>
      send(listener, `https://${host}/`, { ca, ...more }).then(
        ({ certificate }) => labels.get(certificate.fingerprint256),
        (error) => error.code,
      ),
    untilPresented: (host, label) =>
      eventually(`${host} to present ${label}`, async () => (await tls.presented(host)) === label),
    listenerVersion: () => gateway.reconciler.translator.resources.get('listeners', 'external-https').version,
  };
  return Object.assign(gateway, tls);
}
