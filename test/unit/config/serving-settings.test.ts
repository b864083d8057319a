import { join } from 'node:path';
import test from 'ava';
import { parseNetwork } from '../../../src/config/network.ts';
import { findInstallation } from '../../../src/controller/pod.ts';
import { scratchFolder } from '../../harness/command.ts';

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

test("a domain that starts with svc. is external, unless it is the cluster's own", (t) => {
  const configDomain = { 'svc.example.com': '', 'svc.corp.internal': '' };
  t.deepEqual(parseNetwork(undefined, configDomain).domains, ['svc.corp.internal', 'svc.example.com']);
  t.deepEqual(parseNetwork(undefined, configDomain, 'corp.internal').domains, ['svc.example.com']);
});

test('the cluster domain comes from the first search entry that starts with svc.', async (t) => {
  const search = 'search knative-serving.svc.corp.internal svc.corp.internal. corp.internal svc.example.com';
  const folder = await scratchFolder(t, { 'resolv.conf': `# svc.comment\nnameserver 10.0.0.10\n${search}\n` });
  const file = join(folder, 'resolv.conf');
  t.like(await findInstallation({}, file), { clusterDomain: 'corp.internal' });
  t.like(await findInstallation({ CLUSTER_DOMAIN: 'chosen.test' }, file), { clusterDomain: 'chosen.test' });
});
