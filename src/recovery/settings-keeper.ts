import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import { BY_KEY, parseJson } from '../api/manifest.ts';
import { SAVED_SETTINGS_NAME, SERVING_SECRETS_ANNOTATION, SETTINGS_NAME, settingsSubject } from '../api/names.ts';
import { parseNetwork } from '../config/network.ts';
import { MEMORY_MS } from '../inputs/clock.ts';
import type { ConfigMap, Inputs } from '../inputs/inputs.ts';
import { Fields, Reader } from '../model/collection.ts';
import type { View } from '../reconciler/view.ts';
import { DEFAULT_CERTIFICATE_KEYS } from '../settings/gateway.ts';
import type { Data } from '../settings/protections.ts';
import { DEFAULT_SETTINGS, parseSettings, type Settings } from '../settings/settings.ts';
import { asksForProtection, protectsMore, readSavedSettings, withProtectionsOf } from '../settings/stand-in.ts';
import type { Api, JobOptions } from '../status/job.ts';

interface ValidSettings {
  /** The keys as they were written, less the example. */
  readonly data: Data;
  readonly settings: Settings;
}

interface SettingsState {
  /** Why `config-portico` is not in force. */
  readonly errors: readonly string[];
  readonly warnings: readonly string[];
  /**
   * The text of the settings in force, to be saved. It is undefined while there are no good settings and the defaults
   * apply.
   */
  readonly data: Data | undefined;
  /** Since when `config-portico` has been missing or bad, as a `Date.now()`. */
  readonly unusableSince: number | undefined;
}

/** Decides which settings are in force: `config-portico` if it exists and is good, and otherwise the last good ones. */
export class SettingsKeeper {
  readonly #state = new Fields<SettingsState>({ errors: [], warnings: [], data: undefined, unusableSince: undefined });
  readonly state = this.#state.live;
  readonly #inputs: Inputs;
  readonly #adjust: (settings: Settings) => Settings;
  readonly #reader = new Reader();
  #inForce: ValidSettings | undefined;
  /** The settings before those in force, which return if a gateway rejects those. */
  #earlier: ValidSettings | undefined;
  /** The version of `config-portico` that no gateway has accepted yet, and when it went out, as a `performance.now()`. */
  #unproven: { version: string; since: number } | undefined;
  #unusableSince: number | undefined;
  #authorizingSince = 0;

  constructor(inputs: Inputs, adjust: (settings: Settings) => Settings) {
    this.#inputs = inputs;
    this.#adjust = adjust;
  }

  /** The version of `config-portico` that may be to blame if a gateway rejects something now, and what came before it. */
  get suspect(): { version: string; earlier: Settings } | undefined {
    const unproven = this.#unproven;
    if (!unproven || !this.#earlier || performance.now() - unproven.since >= MEMORY_MS) return undefined;
    return { version: unproven.version, earlier: this.#adjust(this.#earlier.settings) };
  }

  /** Since when the settings in force name an authorization server, as a `performance.now()`. Without one, it is 0. */
  get authorizingSince(): number {
    return this.#authorizingSince;
  }

  /** The settings in force go out now. A round of xDS that began in an earlier pause of the pass does not hold them. */
  notePublication(): void {
    const now = performance.now();
    if (this.#unproven) this.#unproven.since = Math.min(this.#unproven.since, now);
    this.#authorizingSince = this.#inputs.settings['extauthz-host'] ? this.#authorizingSince || now : 0;
  }

  /** A gateway has accepted what was built at this `performance.now()`, so a later rejection has another cause. */
  confirm(acceptedUpTo: number): void {
    if (this.#unproven && acceptedUpTo > this.#unproven.since) this.#unproven = undefined;
  }

  update(): void {
    if (this.#reader.stale) this.#reader.run(() => this.#decide());
  }

  #decide(): void {
    const { configMaps, installation, settingsInForce, settingsHealth, networkInForce } = this.#inputs;
    const written = configMaps.get(SETTINGS_NAME);
    const savedData = configMaps.get(SAVED_SETTINGS_NAME)?.data;
    const saved = savedData && validSettings(savedData);
    const parsed = written && parseSettings(written.data);
    const rejection = this.#inputs.rejection('settings');
    const rejected = written && rejection && rejection.version === written.resourceVersion ? rejection : undefined;

    let errors = parsed?.errors ?? [];
    if (written && parsed?.settings && !rejected) {
      this.#adopt({ settings: parsed.settings, data: withoutExample(written.data) }, written, saved);
    } else {
      this.#fallBack(saved, rejected && parsed?.settings);
      if (rejected) errors = [`a gateway refused these settings: ${rejected.message}`];
      if (!written && Object.keys(this.#inForce?.data ?? savedData ?? {}).length > 0) {
        errors = [`${SETTINGS_NAME} does not exist; create it again, with the keys of ${SAVED_SETTINGS_NAME}`];
      }
    }

    const lastGood = this.#inForce?.settings ?? DEFAULT_SETTINGS;
    let settings = written && errors.length > 0 ? withProtectionsOf(written.data, lastGood) : lastGood;
    // The defaults have no authorization, so they must not stand in for settings that ask for it.
    const authorizationUnknown = !this.#inForce && [written?.data, savedData].some(asksForProtection);
    // A gateway may have refused the very filter that asks a first server. So its Services are closed instead.
    const authorizationRefused = Boolean(rejected && settings['extauthz-host'] && !lastGood['extauthz-host']);
    if (authorizationUnknown || authorizationRefused) settings = { ...settings, 'extauthz-host': undefined };
    settingsHealth.set({ authorizationUnknown, authorizationRefused });
    settingsInForce.set(this.#adjust(settings));
    const [network, domain] = ['config-network', 'config-domain'].map((name) => configMaps.get(name)?.data);
    networkInForce.set(parseNetwork(network, domain, installation.clusterDomain));
    this.#inputs.lastServingSecrets.replaceAll(recordedServingSecrets(this.#inputs));
    this.#state.set({
      errors,
      warnings: parsed?.warnings ?? [],
      data: this.#inForce?.data,
      unusableSince: this.#unusableSince,
    });
  }

  #adopt(next: ValidSettings, { resourceVersion = '' }: ConfigMap, saved: ValidSettings | undefined): void {
    // A process that has just started has no previous settings, so it compares with the saved copy.
    const before = this.#inForce ?? saved;
    if (before && !isDeepStrictEqual(before.settings, next.settings)) {
      this.#earlier = before;
      this.#unproven = { version: resourceVersion, since: Number.POSITIVE_INFINITY };
    } else if (this.#unproven) {
      this.#unproven.version = resourceVersion;
    }
    this.#inForce = next;
    this.#unusableSince = undefined;
  }

  /**
   * What this process remembers may be newer than the saved copy, and the leader is about to save it. After a minute the
   * saved copy counts, so that all replicas agree, unless that could open a Service.
   */
  #fallBack(saved: ValidSettings | undefined, rejected: Settings | undefined): void {
    const { clock } = this.#inputs;
    const unlessRejected = (candidate: ValidSettings | undefined) =>
      candidate && isDeepStrictEqual(candidate.settings, rejected) ? undefined : candidate;
    const remembered = unlessRejected(this.#inForce) ?? unlessRejected(this.#earlier);
    const recorded = unlessRejected(saved);
    this.#unusableSince ??= clock.now;
    this.#unproven = undefined;
    const wouldOpen = remembered && protectsMore(remembered.settings, recorded?.settings);
    const memoryCounts = wouldOpen || !clock.hasPassed(this.#unusableSince + MEMORY_MS);
    // The last resort is the saved copy even if a gateway has rejected it, because the defaults would differ more from
    // what the operator wants.
    this.#inForce = (memoryCounts ? remembered : undefined) ?? recorded ?? remembered ?? saved;
  }
}

function validSettings(data: Data): ValidSettings | undefined {
  const settings = readSavedSettings(data);
  return settings && { settings, data };
}

function withoutExample(data: Data): Data {
  return Object.fromEntries(Object.entries(data).filter(([key]) => !key.startsWith('_')));
}

// Keeps a copy of the settings in force in the cluster, for a controller that starts while config-portico is missing or
// bad. The copy also records which Secret serves each shared host and each default certificate.

/** This is usually long enough for a gateway to reject the settings, in which case they are not the ones to save. */
const SAVE_DELAY_MS = 500;

const servingSecretsSchema = z.record(z.string(), z.string());

/** The record is a JSON map from a shared host, or the key of a setting, to a Secret's `namespace/name`. */
function recordedServingSecrets({ configMaps }: Inputs): Map<string, string> {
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
    if (isDeepStrictEqual([data, secrets], [saved?.data, inputs.lastServingSecrets.all()])) return undefined;

    const ended = saved ? [...endedProtections(saved.data, inputs)] : [];
    const record = JSON.stringify(Object.fromEntries([...secrets].sort(BY_KEY)));
    const metadata = {
      namespace: inputs.installation.systemNamespace,
      name: SAVED_SETTINGS_NAME,
      resourceVersion: saved?.resourceVersion,
      ...(secrets.size > 0 && { annotations: { [SERVING_SECRETS_ANNOTATION]: record } }),
    };
    return () => {
      for (const [reason, message] of ended)
        api.event(settingsSubject(inputs.installation), 'Warning', reason, message);
      return api.save({ apiVersion: 'v1', kind: 'ConfigMap', metadata, data });
    };
  };
  return { purpose: 'save the settings', delayMs: SAVE_DELAY_MS, plan };
}

/** The Events for what the saved settings protect, and those in force do not. */
function* endedProtections(saved: Data, { settings, settingsHealth }: Inputs): Iterable<[string, string]> {
  const server = saved['extauthz-host']?.trim();
  // The Services of a server that a gateway has refused are closed, and not open.
  if (server && !settings['extauthz-host'] && !settingsHealth.live.authorizationRefused) {
    yield [
      'AuthorizationOff',
      `extauthz-host was ${server} and is no longer set, so no request is authorized any more`,
    ];
  }
  const before = readSavedSettings(saved);
  if (before?.['enforced-policies'].length && settings['enforced-policies'].length === 0) {
    yield ['PoliciesOff', 'enforced-policies is no longer set, so Services have only their own policies'];
  }
  if (before?.['require-policy'] && !settings['require-policy']) {
    yield ['PoliciesOff', 'require-policy is no longer set, so Services without a policy are open'];
  }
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
