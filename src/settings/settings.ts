import { z } from 'zod';
import { describeAt, nearest, quote, SETTINGS_LIMITS } from '../config/refusal.ts';
import { cleanValue, parseBoolean } from '../config/scalars.ts';
import { choice, type Entry, setting } from '../config/setting.ts';
import { ACCESS_LOG_SETTINGS } from '../features/access-log/access-log.ts';
import { providerWarnings, signInHostErrors } from '../features/authentication/identity-providers.ts';
import { AUTHORIZATION_SETTINGS, authorizationWarnings } from '../features/ext-authz/settings.ts';
import { hasNoEffect } from '../features/feature.ts';
import { PRIVATE_HOST_SETTINGS, privacyWarnings } from '../features/private-hosts.ts';
import { SERVICE_METRICS_SETTINGS } from '../features/service-metrics/service-metrics.ts';
import { TRACING_SETTINGS } from '../features/tracing.ts';
import { CERTIFICATES, CONNECTIONS, ROUTING } from './gateway.ts';
import { POLICIES } from './policy.ts';
import { type Data, strayProtections } from './protections.ts';

const OBSERVABILITY = {
  'log-level': setting(choice('debug', 'info', 'warn', 'error'), {
    about: 'The least severe messages that the controller logs.',
    default: 'info',
  }),
  ...ACCESS_LOG_SETTINGS,
  ...SERVICE_METRICS_SETTINGS,
  ...TRACING_SETTINGS,
};

export const SECTIONS = {
  Routing: ROUTING,
  'Private hosts': PRIVATE_HOST_SETTINGS,
  Certificates: CERTIFICATES,
  Connections: CONNECTIONS,
  Policies: POLICIES,
  Authorization: AUTHORIZATION_SETTINGS,
  'Logs and traces': OBSERVABILITY,
};

const SCHEMA = z.object({
  ...ROUTING,
  ...PRIVATE_HOST_SETTINGS,
  ...CERTIFICATES,
  ...CONNECTIONS,
  ...POLICIES,
  ...AUTHORIZATION_SETTINGS,
  ...OBSERVABILITY,
});
export const KEYS = Object.keys(SCHEMA.shape);

/** Plain data, keyed as in the ConfigMap. Durations are in milliseconds. */
export type Settings = Readonly<z.output<typeof SCHEMA>>;

interface ParsedSettings {
  /** Undefined if there is any error. */
  settings: Settings | undefined;
  errors: string[];
  warnings: string[];
}

export const DEFAULT_SETTINGS: Settings = readEntries({}, [], []);

export function parseSettings(data: Data): ParsedSettings {
  const keys = Object.keys(data).filter((key) => !key.startsWith('_'));
  if (keys.length > SETTINGS_LIMITS.keys) {
    const error = `there are ${keys.length} keys, and the limit is ${SETTINGS_LIMITS.keys}; remove the unknown ones`;
    return { settings: undefined, errors: [error], warnings: [] };
  }

  const strays = strayProtections(data, KEYS);
  const errors = strays.map(({ key, writtenAs, isNested }) =>
    isNested
      ? `${key} has no effect inside ${quote(writtenAs)}; make it a key of data, with less indentation`
      : `${quote(writtenAs)} is not a setting; write ${key}`,
  );
  const ignored = keys.filter((key) => !KEYS.includes(key) && !strays.some(({ writtenAs }) => writtenAs === key));
  const warnings = ignored.flatMap((key) => unknownKeyWarnings(key, data[key] ?? ''));
  const settings = readEntries(data, errors, warnings);
  if (settings['access-log-format'] === 'json' && settings['service-access-log-template'] !== undefined) {
    errors.push('access-log-format: "json" cannot be combined with service-access-log-template; remove one of them');
  }
  const required = cleanValue(data['require-policy'] ?? '');
  if (parseBoolean(required) !== undefined || required.toLowerCase() === 'all') {
    errors.push(
      `require-policy: ${quote(required)} would be a label's name; write {} for every namespace, or leave it empty`,
    );
  }
  if (errors.length === 0) errors.push(...signInHostErrors(settings));
  if (errors.length > 0) return { settings: undefined, errors, warnings };
  return { settings, errors, warnings: [...warnings, ...combinationWarnings(settings)] };
}

/** A refused value is replaced by its default, so that reading goes on and every faulty key is reported at once. */
function readEntries(data: Data, errors: string[], warnings: string[]): Settings {
  const entryOf = (key: string): Entry => ({
    text: data[key] ?? '',
    warn: (message, place) => warnings.push(describeAt(key, message, place)),
    refuse: (message, place) => errors.push(describeAt(key, message, place)),
  });
  return SCHEMA.parse(Object.fromEntries(KEYS.map((key) => [key, entryOf(key)])));
}

function unknownKeyWarnings(key: string, value: string): string[] {
  if (key === 'enable-cryptomb') {
    if (cleanValue(value) === '' || parseBoolean(value) === false) return [];
    return [`${key}: ${quote(value)} is ignored, as the official Envoy image has no CryptoMB; remove the key`];
  }
  if (key === 'extauthz-pack-as-byte') {
    return [`${key}: ${quote(value)} is ignored, as it is by Kourier, whose example misspells it; write ${key}s`];
  }
  return [`${quote(key)} is not a setting and is ignored; the nearest is ${nearest(key, KEYS)}`];
}

function combinationWarnings(settings: Settings): string[] {
  const idle = (key: keyof Settings, condition: string) => [hasNoEffect(key, settings[key], condition)];
  const lacksSecretName = settings['certs-secret-namespace'] && !settings['certs-secret-name'];
  const lacksSharedHosts = settings['per-service-hosts'] === 'drop' && settings['shared-hosts'].length === 0;
  return [
    ...(lacksSecretName ? idle('certs-secret-namespace', 'certs-secret-name') : []),
    ...(lacksSharedHosts ? idle('per-service-hosts', 'shared-hosts') : []),
    ...privacyWarnings(settings),
    ...providerWarnings(settings),
    ...authorizationWarnings(settings),
  ];
}
