// Keeps a copy of the settings in force in the cluster, for a controller that starts while config-portico is missing or
// bad. The copy also records which Secret serves each shared host and each default certificate.
import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import { BY_KEY, parseJson } from '../api/manifest.ts';
import { SAVED_SETTINGS_NAME, SERVING_SECRETS_ANNOTATION, settingsSubject } from '../api/names.ts';
import type { Inputs } from '../inputs/inputs.ts';
import type { View } from '../reconciler/view.ts';
import { DEFAULT_CERTIFICATE_KEYS } from '../settings/certificates.ts';
import { readSavedSettings } from '../settings/stand-in.ts';
import type { Api, JobOptions } from '../status/job.ts';

/** This is usually long enough for a gateway to reject the settings, in which case they are not the ones to save. */
const SAVE_DELAY_MS = 500;

const servingSecretsSchema = z.record(z.string(), z.string());

/** The record is a JSON map from a shared host, or the key of a setting, to a Secret's `namespace/name`. */
export function recordedServingSecrets({ configMaps }: Inputs): Map<string, string> {
  const text = configMaps.get(SAVED_SETTINGS_NAME)?.annotations[SERVING_SECRETS_ANNOTATION];
  return new Map(Object.entries(servingSecretsSchema.safeParse(parseJson(text ?? '')).data ?? {}));
}

export function savingSettings(view: View, api: Api): JobOptions {
  const { inputs, settings } = view;
  const plan = () => {
    const saved = inputs.configMaps.get(SAVED_SETTINGS_NAME);
    // A follower may have seen good settings that the leader missed. If no copy exists, they are the only ones there are.
    const isOnlyCopy = !saved && settings.state.errors.length > 0;
    const data = view.leading || isOnlyCopy ? settings.state.data : undefined;
    if (!data) return undefined;
    const secrets = servingSecrets(view);
    if (isDeepStrictEqual(data, saved?.data) && isDeepStrictEqual(secrets, recordedServingSecrets(inputs))) {
      return undefined;
    }

    const server = saved?.data['extauthz-host']?.trim();
    const turnsAuthorizationOff = server && !inputs.settings['extauthz-host'];
    const before = saved && readSavedSettings(saved.data);
    const turnsPoliciesOff = before?.['enforced-policies'].length && inputs.settings['enforced-policies'].length === 0;
    const turnsRequirementOff = before?.['require-policy'] && !inputs.settings['require-policy'];
    const record = JSON.stringify(Object.fromEntries([...secrets].sort(BY_KEY)));
    const metadata = {
      namespace: inputs.installation.systemNamespace,
      name: SAVED_SETTINGS_NAME,
      resourceVersion: saved?.resourceVersion,
      ...(secrets.size > 0 && { annotations: { [SERVING_SECRETS_ANNOTATION]: record } }),
    };
    return () => {
      if (turnsAuthorizationOff) {
        const message = `extauthz-host was ${server} and is no longer set, so no request is authorized any more`;
        api.event(settingsSubject(inputs.installation), 'Warning', 'AuthorizationOff', message);
      }
      if (turnsPoliciesOff) {
        const message = 'enforced-policies is no longer set, so Services have only their own policies';
        api.event(settingsSubject(inputs.installation), 'Warning', 'PoliciesOff', message);
      }
      if (turnsRequirementOff) {
        const message = 'require-policy is no longer set, so Services without a policy are open';
        api.event(settingsSubject(inputs.installation), 'Warning', 'PoliciesOff', message);
      }
      return api.save({ apiVersion: 'v1', kind: 'ConfigMap', metadata, data });
    };
  };
  return { purpose: 'save the settings', delayMs: SAVE_DELAY_MS, plan };
}

function servingSecrets({ inputs, table, config }: View): Map<string, string> {
  const secrets = new Map<string, string>();
  for (const { host } of inputs.settings['shared-hosts']) {
    const tls = table.certificatesOf(host);
    const secret = tls?.ExternalIP?.secret ?? (tls?.waiting && inputs.lastServingSecrets.get(host));
    if (secret) secrets.set(host, secret);
  }
  for (const group of ['external', 'local'] as const) {
    const secret = config.defaultSecrets[group];
    if (secret) secrets.set(DEFAULT_CERTIFICATE_KEYS[group], secret);
  }
  return secrets;
}
