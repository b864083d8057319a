import { z } from 'zod';
import { describeAt, nearest, quote, SETTINGS_LIMITS } from '../config/refusal.ts';
import { cleanValue, parseBoolean } from '../config/scalars.ts';
import type { Entry } from '../config/setting.ts';
import { AUTHORIZATION, authorizationWarnings } from '../features/ext-authz/settings.ts';
import { hasPrivateHosts, isPrivateHost, PRIVATE_HOSTS } from '../features/private-hosts/private-hosts.ts';
import { CERTIFICATES } from './certificates.ts';
import { CONNECTIONS } from './connections.ts';
import { OBSERVABILITY } from './observability.ts';
import { POLICIES } from './policy.ts';
import { type Data, strayProtections } from './protections.ts';
import { ROUTING } from './routing.ts';

export { SETTINGS_LIMITS };

export const SECTIONS = {
  Routing: ROUTING,
  'Private hosts': PRIVATE_HOSTS,
  Certificates: CERTIFICATES,
  Connections: CONNECTIONS,
  Policies: POLICIES,
  Authorization: AUTHORIZATION,
  'Logs and traces': OBSERVABILITY,
};

const SCHEMA = z.object({
  ...ROUTING,
  ...PRIVATE_HOSTS,
  ...CERTIFICATES,
  ...CONNECTIONS,
  ...POLICIES,
  ...AUTHORIZATION,
  ...OBSERVABILITY,
});
export const KEYS = Object.keys(SCHEMA.shape);

/** Plain data, keyed as in the ConfigMap. Durations are in milliseconds. */
export type Settings = Readonly<z.output<typeof SCHEMA>>;

export interface ParsedSettings {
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
  if (errors.length > 0) return { settings: undefined, errors, warnings };
  return {
    settings,
    errors,
    warnings: [...warnings, ...combinationWarnings(settings), ...authorizationWarnings(settings)],
  };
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
  const warnings: string[] = [];
  const idle = (key: keyof Settings, condition: string) =>
    warnings.push(`${key}: ${quote(String(settings[key]))} has no effect; remove it, or set ${condition}`);
  const protocol = settings['extauthz-protocol'];

  if (settings['certs-secret-namespace'] && !settings['certs-secret-name']) {
    idle('certs-secret-namespace', 'certs-secret-name');
  }
  if (settings['per-service-hosts'] === 'drop' && settings['shared-hosts'].length === 0) {
    idle('per-service-hosts', 'shared-hosts');
  }
  for (const key of ['private-proxy-protocol', 'private-trusted-hops-count'] as const) {
    if (settings[key] !== undefined && !hasPrivateHosts(settings)) idle(key, 'private-domains');
  }
  for (const { host, private: isMarked } of settings['shared-hosts']) {
    if (isMarked !== false || !isPrivateHost(host, settings)) continue;
    warnings.push(`shared-hosts: ${quote(host)} is under private-domains, so it is private; remove "private: false"`);
  }
  if (settings['extauthz-pack-as-bytes'] && protocol !== 'grpc') {
    idle('extauthz-pack-as-bytes', 'extauthz-protocol to grpc');
  }
  if (settings['extauthz-path-prefix'] && protocol === 'grpc') {
    idle('extauthz-path-prefix', 'extauthz-protocol to http or https');
  }
  if (settings['extauthz-ca-secret'] && protocol !== 'https') idle('extauthz-ca-secret', 'extauthz-protocol to https');
  for (const [index, { spec }] of settings['enforced-policies'].entries()) {
    const provider = spec.authentication?.provider;
    if (provider === undefined || settings['identity-providers'].some(({ name }) => name === provider)) continue;
    const fault = `${quote(provider)} is not among the identity-providers, so the selected Services answer 503`;
    warnings.push(`enforced-policies[${index}].spec.authentication.provider: ${fault}; add it, or correct the name`);
  }
  return warnings;
}
