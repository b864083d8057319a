import { isDeepStrictEqual } from 'node:util';
import {
  CERTIFICATE_CLASS_ANNOTATION,
  CERTIFICATE_TYPE_LABEL,
  type Certificate,
  EXTERNAL_TYPE,
  MANAGED_LABEL,
} from '../api/certificate.ts';
import { CERTIFICATES, pathOf, SETTINGS_NAME } from '../api/names.ts';
import type { Inputs } from '../inputs/inputs.ts';
import { hasStatus } from '../kube/transport.ts';
import type { View } from '../reconciler/view.ts';
import type { Write } from '../status/job.ts';
import { certificateName, defaultSecret } from '../table/certificates/choice.ts';
import { wantedCertificates } from '../table/certificates/wanted.ts';
import type { Context } from './controller.ts';

const DELAY_MS = 200;

type DesiredCertificate = ReturnType<typeof certificateFor>;

/** Its name and labels are stored in users' clusters: a change would reissue every certificate, or orphan it. */
export function certificateFor(dnsName: string, { network, installation }: Inputs) {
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

/** What has to be done to our Certificates, so that they are the ones that are needed. */
export function certificateChanges({ inputs, table, settings }: View) {
  const { configMaps, certificates, installation } = inputs;
  const wanted = [...wantedCertificates(() => table.hosts().values(), inputs)].map((each) =>
    certificateFor(each, inputs),
  );
  const inSystem = [...certificates.all().values()].filter(
    ({ namespace }) => namespace === installation.systemNamespace,
  );
  const present = new Map(inSystem.map((each) => [each.name, each]));
  const needed = new Set(wanted.map(({ metadata }) => metadata.name));

  // A ConfigMap that is missing reads as its defaults. Those must neither delete what was issued, nor order it anew.
  const hasSettings = configMaps.get(SETTINGS_NAME) !== undefined && settings.state.data !== undefined;
  const hasNetwork = configMaps.get('config-network') !== undefined;
  const hasDomains = configMaps.get('config-domain') !== undefined;
  const wildcardsAreKnown = inputs.settings['wildcard-certificates'] === 'off' || (hasNetwork && hasDomains);
  const hadWildcard = inSystem.some(({ managed, dnsNames }) => managed && dnsNames[0]?.startsWith('*.'));
  const mayAskFor = ({ spec }: DesiredCertificate) =>
    wildcardsAreKnown || !hadWildcard || spec.dnsNames.some((name) => inputs.sharedHost(name));
  // A default certificate that is still being read counts as covering every host, which it may not.
  const fallback = defaultSecret(inputs);
  const mayRemove = hasSettings && wildcardsAreKnown && !(fallback && inputs.secret(fallback).pending);
  return {
    create: wanted.filter((desired) => !present.has(desired.metadata.name) && mayAskFor(desired)),
    repair: wanted.filter((desired) => hasNetwork && needsRepair(present.get(desired.metadata.name), desired)),
    remove: inSystem.filter(({ managed, name }) => mayRemove && managed && !needed.has(name)),
  };
}

function needsRepair(known: Certificate | undefined, { metadata, spec }: DesiredCertificate): boolean {
  if (!known?.managed) return false;
  return (
    known.certificateClass !== metadata.annotations[CERTIFICATE_CLASS_ANNOTATION] ||
    known.secret !== known.id ||
    !isDeepStrictEqual(known.dnsNames, spec.dnsNames)
  );
}

/** Creates the Certificates that are needed, and deletes those of ours that no longer are. */
export function requestCertificates({ client, reconciler, log }: Context): void {
  const plan = (): Write | undefined => {
    if (!reconciler.leading) return undefined;
    const { create, repair, remove } = certificateChanges(reconciler);
    const writes = [
      ...create.map((desired) => async () => {
        await client.save(CERTIFICATES, desired);
        log.info({ certificate: desired.metadata.name, dnsNames: desired.spec.dnsNames }, 'asked for a certificate');
      }),
      ...repair.map(({ metadata, spec }) => async () => {
        await client.patch(pathOf(CERTIFICATES, metadata), { metadata, spec });
      }),
      ...remove.map(({ namespace, name, uid }) => async () => {
        await client.delete(pathOf(CERTIFICATES, { namespace, name }), { uid });
        log.info({ certificate: name }, 'deleted a Certificate that is no longer needed');
      }),
    ];
    return async () => {
      // A Certificate that an admission policy refuses must not hold up the others.
      const failures: unknown[] = [];
      for (const write of writes) {
        if (!reconciler.leading) return;
        await write().catch((error) => {
          // A conflict is our own earlier write, which the watch has not brought yet.
          if (!hasStatus(error, 409)) failures.push(error);
        });
      }
      if (failures.length > 0) throw failures[0];
    };
  };
  reconciler.startJob({ purpose: 'ask for certificates', delayMs: DELAY_MS, plan });
}
