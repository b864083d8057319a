import { checkLimit, quote, Refusal, readAt } from '../../config/refusal.ts';
import { readBoolean, readList, readSecretName } from '../../config/scalars.ts';
import { setting, type Warn } from '../../config/setting.ts';
import { fieldsOf, itemsOf, readText, readYaml, type YamlValue } from '../../config/yaml-value.ts';
import type { Settings } from '../../settings/settings.ts';
import { type AllowEntry, readAllow, readProviderName, readShortText } from './schema.ts';

/** The keys of all providers have to fit into one ConfigMap. */
const MAX_PROVIDERS = 16;

/** This issuer stands for the cluster's own, which signs service-account tokens. */
export const KUBERNETES_ISSUER = 'kubernetes';
export const DISCOVERY_PATH = '/.well-known/openid-configuration';

/** One entry of the setting `identity-providers`. */
export interface IdentityProvider {
  readonly name: string;
  /** A URL without a final slash, or `kubernetes`. */
  readonly issuer: string;
  readonly clientId: string | undefined;
  /** The name of the Secret that has the client secret. Without one, browsers cannot sign in. */
  readonly clientSecret: string | undefined;
  readonly caSecret: string | undefined;
  /** Without a list, the scopes are chosen from those that the provider offers. */
  readonly scopes: readonly string[] | undefined;
  /** Who belongs at all. A request must pass this as well as its policy's `allow`, unless it is empty. */
  readonly allow: readonly AllowEntry[];
  /** Whether an address counts in a token that does not say `email_verified`. */
  readonly trustEmail: boolean;
}

const FIELDS = ['name', 'issuer', 'client-id', 'client-secret', 'ca-secret', 'scopes', 'allow', 'trust-email'] as const;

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
  const [name, issuer, clientId] = [fields.get('name'), fields.get('issuer'), fields.get('client-id')];
  const [clientSecret, caSecret, scopes] = [fields.get('client-secret'), fields.get('ca-secret'), fields.get('scopes')];
  const trustEmail = fields.get('trust-email');
  if (!name) throw new Refusal('has no name; add one, by which policies will refer to it', item);
  if (!issuer) throw new Refusal(`has no issuer; add the provider's URL, or ${KUBERNETES_ISSUER}`, item);
  const provider = {
    name: readText(name, readProviderName),
    issuer: readText(issuer, readIssuer),
    clientId: clientId && readText(clientId, readShortText),
    clientSecret: clientSecret && readClientSecret(clientSecret),
    caSecret: caSecret && readText(caSecret, readSecretName),
    scopes: scopes && readScopes(scopes),
    allow: readAllow(item),
    trustEmail: trustEmail !== undefined && readText(trustEmail, readBoolean),
  };
  const needless = provider.issuer === KUBERNETES_ISSUER && (clientSecret ?? caSecret ?? scopes);
  if (needless) throw new Refusal(`does not go with "issuer: ${KUBERNETES_ISSUER}"; remove it`, needless);
  if (clientSecret && !clientId) throw new Refusal('has a client-secret but no client-id; add it', item);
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
      accepts:
        'a YAML list of `name`, `issuer`, `client-id`, `client-secret`, `ca-secret`, `scopes`, `allow` and `trust-email`',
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
};

export function providerWarnings(settings: Settings): string[] {
  return settings['enforced-policies'].flatMap(({ spec }, index) => {
    const provider = spec.authentication?.provider;
    if (provider === undefined || settings['identity-providers'].some(({ name }) => name === provider)) return [];
    const fault = `${quote(provider)} is not among the identity-providers, so the selected Services answer 503`;
    return `enforced-policies[${index}].spec.authentication.provider: ${fault}; add it, or correct the name`;
  });
}
