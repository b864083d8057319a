// What the operator should know, and no KIngress's status can say.
import { type Certificate, hasFailed, ISSUING_MINUTES } from '../objects/certificate.ts';
import { SETTINGS_NAME } from '../objects/names.ts';
import { covers } from '../pki/key-pair.ts';
import { sharedHostSecret } from '../routing/host-tls.ts';
import { wildcardShape } from '../routing/wildcards.ts';
import { operatorSecrets } from './gateway-config.ts';
import type { Inputs } from './inputs.ts';

export interface Subject {
  readonly apiVersion: string;
  readonly kind: string;
  readonly namespace: string;
  readonly name: string;
  readonly uid?: string;
}

export interface Notice {
  readonly subject: Subject;
  readonly reason: string;
  readonly message: string;
}

export function notices(inputs: Inputs): Notice[] {
  const { facts, keeper } = inputs;
  const { settings, network } = facts;
  const subject = {
    apiVersion: 'v1',
    kind: 'ConfigMap',
    namespace: facts.installation.systemNamespace,
    name: SETTINGS_NAME,
  };
  const found: Notice[] = [];
  const add = (reason: string, message: string) => found.push({ subject, reason, message });

  for (const error of keeper.errors) add('InvalidSettings', `${error}. The last good settings stay in force.`);
  for (const warning of keeper.warnings) add('IgnoredSetting', warning);

  const wildcards = settings['wildcard-certificates'] === 'auto';
  if (inputs.hasServing && network.domains.length === 0 && (wildcards || settings['shared-hosts'].length > 0)) {
    const fix = 'add one to config-domain, such as example.com: ""; it needs no DNS';
    add(
      'NoExternalDomain',
      `Serving makes every Route cluster-local until it has a domain, so nothing is mounted; ${fix}`,
    );
  }
  const shape = wildcardShape(network.domainTemplate);
  if (wildcards && 'problem' in shape) {
    const fix = 'each host gets a Certificate of its own; {{.Name}}-{{.Namespace}}.{{.Domain}} needs only one';
    add('NoWildcardFits', `no wildcard fits the domain-template ${network.domainTemplate}: ${shape.problem}; ${fix}`);
  }

  if (wildcards && network.externalDomainTls) {
    const fix = 'set it to Disabled in config-network, so that the wildcards take their place';
    add('CertificatePerRoute', `external-domain-tls makes Serving ask for a certificate for each Route; ${fix}`);
  }

  const { external, local, authorization } = operatorSecrets(facts);
  for (const [key, id] of [
    ['certs-secret-name', external],
    ['cluster-cert-secret', local],
  ]) {
    const state = id ? facts.secrets.peek(id) : undefined;
    if (state?.problem && !state.pair) add('InvalidCertificate', `${key}: Secret "${id}" ${state.problem}`);
  }
  const trust = authorization ? facts.secrets.peek(authorization) : undefined;
  if (trust && !trust.pending && !trust.authorities?.length) {
    add(
      'InvalidCertificate',
      `extauthz-ca-secret: Secret "${authorization}" has no certificate in ca.crt; put the CA there`,
    );
  }
  for (const shared of settings['shared-hosts']) {
    const id = sharedHostSecret(shared, facts);
    const { pair, problem } = (id && facts.secrets.peek(id)) || {};
    const at = `shared-hosts: ${shared.host}: Secret "${id}"`;
    if (pair && !covers(pair.dnsNames, shared.host))
      add('InvalidCertificate', `${at} is not for this host; reissue it`);
    if (!pair && problem && shared.tls && 'secret' in shared.tls) add('InvalidCertificate', `${at} ${problem}`);
  }

  for (const certificate of facts.sharedCertificates.values()) {
    const trouble = certificate.managed && troubleWith(certificate);
    if (trouble) add('CertificateFailed', `Certificate "${certificate.id}" for ${certificate.dnsNames} ${trouble}`);
  }
  for (const [id, { pair, problem }] of facts.secrets.entries()) {
    if (!pair || !problem) continue;
    const [namespace = '', name = ''] = id.split('/');
    const message = `Secret "${id}" ${problem}. Its last good certificate stays in service.`;
    found.push({ subject: { apiVersion: 'v1', kind: 'Secret', namespace, name }, reason: 'BrokenRenewal', message });
  }
  return found;
}

function troubleWith(certificate: Certificate): string | undefined {
  const { state, overdueAt, message, certificateClass } = certificate;
  if (state === 'unattended' && overdueAt <= Date.now()) {
    const fix = "set namespace-wildcard-cert-selector in config-network, and restart Serving's controller";
    return `has no issuer for the class ${certificateClass}; to start Serving's cert-manager integration, ${fix}`;
  }
  if (!hasFailed(certificate)) return undefined;
  const what = state === 'failed' ? 'has failed' : `was not issued within ${ISSUING_MINUTES} minutes`;
  return `${what}: ${message || 'no reason given'}; check the issuer (ACME grants wildcards only by DNS-01)`;
}
