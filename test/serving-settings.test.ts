import test from 'ava';
import { parseNetwork } from '../src/settings/network.ts';

test("without its ConfigMaps, Serving's defaults hold", (t) => {
  t.deepEqual(parseNetwork(undefined, undefined), {
    ingressClass: undefined,
    certificateClass: 'cert-manager.certificate.networking.knative.dev',
    domainTemplate: '{{.Name}}.{{.Namespace}}.{{.Domain}}',
    tagTemplate: '{{.Tag}}-{{.Name}}',
    systemInternalTls: false,
    externalDomainTls: false,
    externalScheme: 'http',
    domains: [],
  });
});

const LEGACY = {
  'ingress.class': 'old',
  'certificate.class': 'old-certs',
  domainTemplate: '{{.Name}}.{{.Domain}}',
  tagTemplate: '{{.Name}}-{{.Tag}}',
  'internal-encryption': 'true',
  autoTLS: 'Enabled',
  defaultExternalScheme: 'https',
};

test('legacy spellings are read', (t) => {
  t.like(parseNetwork(LEGACY, undefined), {
    ingressClass: 'old',
    certificateClass: 'old-certs',
    domainTemplate: '{{.Name}}.{{.Domain}}',
    tagTemplate: '{{.Name}}-{{.Tag}}',
    systemInternalTls: true,
    externalDomainTls: true,
    externalScheme: 'https',
  });
});

test('present spellings win over legacy ones', (t) => {
  const network = parseNetwork({ ...LEGACY, 'ingress-class': 'new', 'external-domain-tls': 'Disabled' }, undefined);
  t.like(network, { ingressClass: 'new', externalDomainTls: false });
});

test('only external domains are listed, in order', (t) => {
  const { domains } = parseNetwork(undefined, { 'b.test': '', _example: '', 'svc.cluster.local': '', 'a.test': '' });
  t.deepEqual(domains, ['a.test', 'b.test']);
});
