import { checkLimit, quote, Refusal, readAt } from '../../config/refusal.ts';
import { normalizeHost, readBoolean, readDurationMs, readList, readSecretName } from '../../config/scalars.ts';
import { optional, setting, type Warn } from '../../config/setting.ts';
import { entriesOf, fieldsOf, itemsOf, readText, readYaml, type YamlValue } from '../../config/yaml-value.ts';
import type { Settings } from '../../settings/settings.ts';
import { type AllowEntry, readAllow, readProviderName, readShortText } from './schema.ts';

/** The keys of all providers have to fit into one ConfigMap. */
const MAX_PROVIDERS = 16;
const MAX_PARAMETERS = 16;
const MAX_URL_CHARACTERS = 1024;
const DEFAULT_SESSION_AGE_MS = 24 * 3_600_000;
/** The sign-in service sets these itself, or could not read the answer that they ask for. */
const OWN_PARAMETERS =
  /^(client_id|code_challenge(_method)?|nonce|redirect_uri|request(_uri)?|response_(mode|type)|scope|state)$/;

/** This issuer stands for the cluster's own, which signs service-account tokens. */
export const KUBERNETES_ISSUER = 'kubernetes';
export const DISCOVERY_PATH = '/.well-known/openid-configuration';

/** One entry of the setting `identity-providers`. */
export interface IdentityProvider {
  readonly name: string;
  /** A URL without a final slash, or `kubernetes`. */
  readonly issuer: string;
  /** Where its document is, if not under the issuer. */
  readonly discoveryUrl: string | undefined;
  readonly clientId: string | undefined;
  /** The name of the Secret that has the client secret. Without one, browsers cannot sign in. */
  readonly clientSecret: string | undefined;
  readonly caSecret: string | undefined;
  /** Without a list, the scopes are chosen from those that the provider offers. */
  readonly scopes: readonly string[] | undefined;
  readonly authorizationParameters: Readonly<Record<string, string>>;
  /** This is used as it is written, in place of the provider's own logout page. */
  readonly logoutUrl: string | undefined;
  readonly maxSessionAgeMs: number;
  /** Who belongs at all. A request must pass this as well as its policy's `allow`, unless it is empty. */
  readonly allow: readonly AllowEntry[];
  /** Whether an address counts in a token that does not say `email_verified`. */
  readonly trustEmail: boolean;
}

/** The fields that mean nothing for the cluster's own issuer. */
const NOT_FOR_KUBERNETES = [
  'discovery-url',
  'client-secret',
  'ca-secret',
  'scopes',
  'authorization-parameters',
  'logout-url',
  'max-session-age',
] as const;
const FIELDS = ['name', 'issuer', 'client-id', ...NOT_FOR_KUBERNETES, 'allow', 'trust-email'] as const;

export function offersSignIn(settings: Settings): boolean {
  return settings['identity-providers'].some(({ clientSecret }) => clientSecret);
}

function readIdentityProviders(text: string, warn: Warn): readonly IdentityProvider[] {
  const list = readYaml(text);
  const items = list.content === '' ? [] : itemsOf(list);
  readAt(list, () => checkLimit(items.length, MAX_PROVIDERS, 'providers'));
  const providers: IdentityProvider[] = [];
  for (const item of items) {
    const provider = readProvider(item);
    if (providers.some(({ name }) => name === provider.name)) {
      throw new Refusal(`the name ${quote(provider.name)} is given twice; rename one`, item);
    }
    if (
      provider.issuer.startsWith('http:') &&
      !/^(localhost|127\.[\d.]+|\[::1\])$/.test(new URL(provider.issuer).hostname)
    ) {
      warn(`${quote(provider.issuer)} is not encrypted, so whoever is on the way can forge its keys; use https`, item);
    }
    providers.push(provider);
  }
  return providers;
}

function readProvider(item: YamlValue): IdentityProvider {
  const fields = fieldsOf(item, FIELDS);
  const [name, issuer] = [fields.get('name'), fields.get('issuer')];
  const [clientSecret, scopes] = [fields.get('client-secret'), fields.get('scopes')];
  const ifWritten = <T>(field: (typeof FIELDS)[number], read: (text: string) => T) => {
    const value = fields.get(field);
    return value && readText(value, read);
  };
  if (!name) throw new Refusal('has no name; add one, by which policies will refer to it', item);
  if (!issuer) throw new Refusal(`has no issuer; add the provider's URL, or ${KUBERNETES_ISSUER}`, item);
  const provider = {
    name: readText(name, readProviderName),
    issuer: readText(issuer, readIssuer),
    discoveryUrl: ifWritten('discovery-url', readUrl),
    clientId: ifWritten('client-id', readShortText),
    clientSecret: clientSecret && readClientSecret(clientSecret),
    caSecret: ifWritten('ca-secret', readSecretName),
    scopes: scopes && readScopes(scopes),
    authorizationParameters: readParameters(fields.get('authorization-parameters')),
    logoutUrl: ifWritten('logout-url', readUrl),
    maxSessionAgeMs: ifWritten('max-session-age', readSessionAgeMs) ?? DEFAULT_SESSION_AGE_MS,
    allow: readAllow(item),
    trustEmail: ifWritten('trust-email', readBoolean) ?? false,
  };
  const needless =
    provider.issuer === KUBERNETES_ISSUER && NOT_FOR_KUBERNETES.map((each) => fields.get(each)).find(Boolean);
  if (needless) throw new Refusal(`does not go with "issuer: ${KUBERNETES_ISSUER}"; remove it`, needless);
  if (clientSecret && !provider.clientId) throw new Refusal('has a client-secret but no client-id; add it', item);
  if (provider.issuer.startsWith('https:') && provider.discoveryUrl?.startsWith('http:')) {
    throw new Refusal('is not encrypted, although the issuer is; use https', fields.get('discovery-url'));
  }
  return provider;
}

/** People often paste the address of the discovery document, which says the same. */
function readIssuer(text: string): string {
  if (text.toLowerCase() === KUBERNETES_ISSUER) return KUBERNETES_ISSUER;
  const url = URL.canParse(readShortText(text)) ? new URL(text) : undefined;
  if (url?.username || url?.password) throw new Refusal('has a user name or a password; remove them');
  if (!url || !/^https?:$/.test(url.protocol) || /[?#]/.test(text)) {
    const fix = `write a URL without a query, such as https://login.example.com, or ${KUBERNETES_ISSUER}`;
    throw new Refusal(`${quote(text)} is not an issuer; ${fix}`);
  }
  return url.href.replace(DISCOVERY_PATH, '').replace(/\/+$/, '');
}

function readUrl(text: string): string {
  checkLimit(text.length, MAX_URL_CHARACTERS, 'characters');
  const url = URL.parse(text);
  if (url?.username || url?.password) throw new Refusal('has a user name or a password; remove them');
  if (url && /^https?:$/.test(url.protocol)) return url.href;
  throw new Refusal(`${quote(text)} is not a URL; write one that begins with https://`);
}

function readParameters(map: YamlValue | undefined): Record<string, string> {
  if (!map) return {};
  const entries = [...entriesOf(map)];
  readAt(map, () => checkLimit(entries.length, MAX_PARAMETERS, 'parameters'));
  const parameters = entries.map(([name, value]) => {
    if (OWN_PARAMETERS.test(name))
      throw new Refusal('is set by net-portico; remove it (scopes have their own field)', value);
    return [readAt(value, () => readShortText(name)), readText(value, readShortText)];
  });
  return Object.fromEntries(parameters);
}

function readSessionAgeMs(text: string): number {
  const ms = readDurationMs(text);
  if (ms < 1000) throw new Refusal(`${quote(text)} would end every session at once; write a duration such as 8h`);
  return ms;
}

/** What stands here by mistake may be the secret itself, so no message repeats it. */
function readClientSecret(value: YamlValue): string {
  try {
    const secret = fieldsOf(value, ['secret']).get('secret');
    if (secret) return readText(secret, readSecretName);
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
  }
  throw new Refusal('does not name a Secret; write {secret: NAME}, and put the value in its key client-secret', value);
}

function readScopes(value: YamlValue): string[] {
  const items = Array.isArray(value.content) ? value.content : [value];
  const scopes = items.flatMap((item) => readText(item, (text) => readList(text).map(readShortText)));
  return [...new Set(['openid', ...scopes])];
}

export const PROVIDER_SETTINGS = {
  'identity-providers': setting(
    {
      accepts: `a YAML list of ${FIELDS.map((field) => `\`${field}\``).join(', ')}`,
      read: readIdentityProviders,
    },
    {
      about: `The OpenID Connect providers that a policy's \`authentication\` can name. With a \`client-secret\`, browsers
        sign in; without one, only bearer tokens are taken. The issuer \`kubernetes\` takes service-account tokens.
        A request must pass the provider's \`allow\` as well as the policy's.`,
      default: '',
      example:
        '- name: corp\n  issuer: https://login.example.com\n  client-id: portico\n  client-secret: {secret: corp-oidc}\n  allow: [{emailDomain: example.com}]\n',
    },
  ),
  'sign-in-host': setting(
    optional('a shared host', (text) => normalizeHost(text.replace(/^https:\/\/|\/$/g, ''))),
    {
      about: `The one host whose \`/.portico/callback\` is registered at the providers, for sign-in on all hosts. It must be
        a shared host with a certificate. Without it, each host needs a redirect URI of its own.`,
      default: '',
      example: 'apps.example.com',
    },
  ),
};

export function signInHostErrors(settings: Settings): string[] {
  const host = settings['sign-in-host'];
  const shared = settings['shared-hosts'].find((each) => each.host === host);
  const fault = (text: string) => [`sign-in-host: ${quote(host ?? '')} ${text}`];
  if (host === undefined) return [];
  if (!shared) return fault('is not a shared host; add it to shared-hosts, with a certificate');
  const hasHttps = shared.tls ?? settings['certs-secret-name'] ?? shared.url?.startsWith('https:');
  return hasHttps ? [] : fault('has no certificate; give it tls in shared-hosts, or an https url if a proxy ends TLS');
}

export function providerWarnings(settings: Settings): string[] {
  return settings['enforced-policies'].flatMap(({ spec }, index) => {
    const provider = spec.authentication?.provider;
    if (provider === undefined || settings['identity-providers'].some(({ name }) => name === provider)) return [];
    const fault = `${quote(provider)} is not among the identity-providers, so the selected Services answer 503`;
    return `enforced-policies[${index}].spec.authentication.provider: ${fault}; add it, or correct the name`;
  });
}
