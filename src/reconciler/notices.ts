// What the operator should know, and no KIngress's status can say.

import { type Certificate, ISSUING_MINUTES } from '../api/certificate.ts';
import { BY_KEY, groupBy } from '../api/manifest.ts';
import { settingsSubject } from '../api/names.ts';
import { describeProblem, type Problem } from '../api/problem.ts';
import { providerNotices } from '../features/authentication/providers/diagnostics.ts';
import { exposingServices } from '../features/source-ranges/client-address.ts';
import type { Inputs } from '../inputs/inputs.ts';
import { covers } from '../pki/key-pair.ts';
import { describeRejection } from '../recovery/rejection-record.ts';
import { DEFAULT_CERTIFICATE_KEYS } from '../settings/gateway.ts';
import type { Api, JobOptions } from '../status/job.ts';
import { bypassProblem } from '../status/other-classes.ts';
import { sharedHostSecret } from '../table/certificates/choice.ts';
import { hasFailed, wildcardShape } from '../table/certificates/wanted.ts';
import { operatorSecrets } from './publisher.ts';
import type { View } from './view.ts';

/** Changes that come within this time are looked at together. */
const ANNOUNCE_DELAY_MS = 20;

/** A problem that has no `subject` is one of config-portico. */
export function notices(view: View): Problem[] {
  return [
    ...settingsNotices(view),
    ...secretNotices(view.inputs),
    ...certificateNotices(view.inputs),
    ...providerNotices(view.inputs),
    ...rejectedProviderNotices(view),
    ...bypassNotices(view),
    ...renewalNotices(view),
    ...annotationNotices(view),
  ];
}

/** Raises an Event for each notice, once, when it appears. */
export function announcingNotices(view: View, api: Api): JobOptions {
  let announced = new Set<string>();
  const plan = () => {
    const present = new Map((view.leading ? notices(view) : []).map((notice) => [describeProblem(notice), notice]));
    return async () => {
      for (const [message, { subject = settingsSubject(view.inputs.installation), reason }] of present) {
        if (!announced.has(message)) api.event(subject, 'Warning', reason, message);
      }
      announced = new Set(present.keys());
    };
  };
  return { purpose: 'raise Events', delayMs: ANNOUNCE_DELAY_MS, plan };
}

function* settingsNotices({ inputs, settings: { state } }: View): Iterable<Problem> {
  const { settings, network } = inputs;
  let meanwhile = 'The last good settings stay in force.';
  if (inputs.settingsHealth.live.authorizationUnknown) meanwhile = 'No settings were saved, so nothing is served.';
  else if (!state.data) meanwhile = 'No settings were saved, so the defaults apply.';
  for (const detail of state.errors) yield { reason: 'InvalidSettings', detail, meanwhile };
  for (const detail of state.warnings) yield { reason: 'IgnoredSetting', detail };

  const wildcards = settings['wildcard-certificates'] === 'auto';
  if (inputs.hasServing && network.domains.length === 0 && (wildcards || settings['shared-hosts'].length > 0)) {
    yield {
      reason: 'NoExternalDomain',
      detail: 'Serving makes every Route cluster-local until it has a domain, so nothing is mounted',
      fix: 'add one to config-domain, such as example.com: ""; it needs no DNS, and publishes every Service that is not labelled cluster-local',
    };
  }
  if (!wildcards) return;
  const shape = wildcardShape(network.domainTemplate);
  if ('problem' in shape) {
    yield {
      reason: 'NoWildcardFits',
      detail: `no wildcard fits the domain-template ${network.domainTemplate}: ${shape.problem}`,
      fix: 'each host gets a Certificate of its own; {{.Name}}-{{.Namespace}}.{{.Domain}} needs only one',
    };
  }
  if (network.externalDomainTls) {
    yield {
      reason: 'CertificatePerRoute',
      detail: 'external-domain-tls makes Serving ask for a certificate for each Route',
      fix: 'set it to Disabled in config-network, so that the wildcards take their place',
    };
  }
}

function* rejectedProviderNotices({ inputs, config }: View): Iterable<Problem> {
  for (const provider of inputs.settings['identity-providers']) {
    const { name } = provider;
    // A provider whose keys are not known is left out for that reason, whatever was once rejected.
    const rejection = inputs.providerRecord(provider)?.discovery && inputs.rejection(`provider ${name}`);
    if (!rejection || config.providers.some((each) => each.name === name)) continue;
    yield {
      reason: 'GatewayRejected',
      detail: describeRejection(`provider ${name}`, rejection.message),
      fix: 'have it publish other keys',
      meanwhile: 'None of its tokens is accepted.',
    };
  }
}

/** These concern the ways around the operator's protection. A ServicePolicy tells of those around it in its status. */
function* bypassNotices({ bypasses, inputs, config }: View): Iterable<Problem> {
  const pairs = [...bypasses.ofSettings.all().values()].flatMap((bypass) =>
    bypass.settings.map((setting) => ({ setting, bypass })),
  );
  for (const [field, group] of [...groupBy(pairs, ({ setting }) => setting)].sort(BY_KEY)) {
    yield { ...bypassProblem(group.map(({ bypass }) => bypass)), field };
  }
  for (const { id } of config.policiesInUse ? exposingServices('local', inputs) : []) {
    const detail = `the Service "${id}" leads from outside to the cluster-local listener, where most policies do not hold`;
    yield {
      reason: 'ClusterLocalExposed',
      detail,
      fix: 'make it a ClusterIP, or give the policies clusterLocal: true',
    };
  }
}

/** These concern the Secrets that the settings name. */
function* secretNotices(inputs: Inputs): Iterable<Problem> {
  const reason = 'InvalidCertificate';
  const loaded = inputs.secrets.all();
  const named = operatorSecrets(inputs);
  for (const group of ['external', 'local'] as const) {
    const { pair, problem } = loaded.get(named[group] ?? '') ?? {};
    if (problem && !pair)
      yield { reason, detail: `${DEFAULT_CERTIFICATE_KEYS[group]}: Secret "${named[group]}" ${problem}` };
  }
  const trust = loaded.get(named.authorization ?? '');
  if (trust && !trust.authorities?.length) {
    const detail = `extauthz-ca-secret: Secret "${named.authorization}" has no certificate in ca.crt`;
    yield { reason, detail, fix: 'put the CA there' };
  }
  for (const shared of inputs.settings['shared-hosts']) {
    const id = sharedHostSecret(shared, inputs);
    const { pair, problem } = loaded.get(id ?? '') ?? {};
    const at = `shared-hosts: ${shared.host}: Secret "${id}"`;
    if (pair && !covers(pair.dnsNames, shared.host))
      yield { reason, detail: `${at} is not for this host`, fix: 'reissue it' };
    if (!pair && problem && shared.tls && 'secret' in shared.tls) yield { reason, detail: `${at} ${problem}` };
  }
}

function* certificateNotices(inputs: Inputs): Iterable<Problem> {
  for (const certificate of inputs.certificates.all().values()) {
    const trouble = certificate.managed && troubleWith(certificate, inputs);
    if (!trouble) continue;
    const detail = `Certificate "${certificate.id}" for ${certificate.dnsNames} ${trouble.detail}`;
    yield { reason: 'CertificateFailed', detail, fix: trouble.fix };
  }
}

function troubleWith(certificate: Certificate, inputs: Inputs): { detail: string; fix: string } | undefined {
  const { state, overdueAt, message, certificateClass } = certificate;
  if (state === 'unattended' && inputs.clock.hasPassed(overdueAt)) {
    const how = "set namespace-wildcard-cert-selector in config-network, and restart Serving's controller";
    const detail = `has no issuer for the class ${certificateClass}`;
    return { detail, fix: `to start Serving's cert-manager integration, ${how}` };
  }
  if (!hasFailed(certificate, inputs)) return undefined;
  const what = state === 'failed' ? 'has failed' : `was not issued within ${ISSUING_MINUTES} minutes`;
  const fix = 'check the issuer (ACME grants wildcards only by DNS-01)';
  return { detail: `${what}: ${message || 'no reason given'}`, fix };
}

function* renewalNotices({ inputs }: View): Iterable<Problem> {
  for (const [id, { pair, problem }] of inputs.secrets.all()) {
    if (!pair || !problem) continue;
    const [namespace = '', name = ''] = id.split('/');
    yield {
      subject: { apiVersion: 'v1', kind: 'Secret', namespace, name },
      reason: 'BrokenRenewal',
      detail: `Secret "${id}" ${problem}`,
      meanwhile: 'Its last good certificate stays in service.',
    };
  }
}

function* annotationNotices({ kingresses }: View): Iterable<Problem> {
  for (const [id, mistakes] of kingresses.mistakes.all()) {
    const subject = kingresses.observed.peek(id)?.subject;
    if (subject) for (const each of mistakes) yield { ...each, subject, detail: `KIngress "${id}": ${each.detail}` };
  }
}
