import { nearest, quote, Refusal } from '../config/refusal.ts';
import { parseBoolean, readList, readNamespace, readSecretName } from '../config/scalars.ts';
import { readSelector } from '../config/selector.ts';
import { choice, type Kind, optional, setting } from '../config/setting.ts';

/** What the gateway's BoringSSL knows: OpenSSL's names, the standard ones, and some names of families. */
export const CIPHER_SUITES: readonly string[] = `
  ECDHE-ECDSA-AES128-GCM-SHA256 TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256
  ECDHE-ECDSA-AES256-GCM-SHA384 TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384
  ECDHE-ECDSA-CHACHA20-POLY1305 TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256
  ECDHE-ECDSA-AES128-SHA TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA
  ECDHE-ECDSA-AES128-SHA256 TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA256
  ECDHE-ECDSA-AES256-SHA TLS_ECDHE_ECDSA_WITH_AES_256_CBC_SHA
  ECDHE-RSA-AES128-GCM-SHA256 TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256
  ECDHE-RSA-AES256-GCM-SHA384 TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384
  ECDHE-RSA-CHACHA20-POLY1305 TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256
  ECDHE-RSA-AES128-SHA TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA
  ECDHE-RSA-AES128-SHA256 TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA256
  ECDHE-RSA-AES256-SHA TLS_ECDHE_RSA_WITH_AES_256_CBC_SHA
  ECDHE-PSK-AES128-CBC-SHA TLS_ECDHE_PSK_WITH_AES_128_CBC_SHA
  ECDHE-PSK-AES256-CBC-SHA TLS_ECDHE_PSK_WITH_AES_256_CBC_SHA
  ECDHE-PSK-CHACHA20-POLY1305 TLS_ECDHE_PSK_WITH_CHACHA20_POLY1305_SHA256
  AES128-GCM-SHA256 TLS_RSA_WITH_AES_128_GCM_SHA256
  AES256-GCM-SHA384 TLS_RSA_WITH_AES_256_GCM_SHA384
  AES128-SHA TLS_RSA_WITH_AES_128_CBC_SHA
  AES256-SHA TLS_RSA_WITH_AES_256_CBC_SHA
  DES-CBC3-SHA TLS_RSA_WITH_3DES_EDE_CBC_SHA
  PSK-AES128-CBC-SHA TLS_PSK_WITH_AES_128_CBC_SHA
  PSK-AES256-CBC-SHA TLS_PSK_WITH_AES_256_CBC_SHA
  ALL HIGH FIPS ECDHE AESGCM AES128 AES256 CHACHA20`
  .trim()
  .split(/\s+/);

/** `[A|B]` is a group of equal preference. Colons separate too, as in lists copied from OpenSSL. */
function readCipherSuites(text: string): readonly string[] {
  const items = readList(text.toUpperCase().replaceAll(':', ','));
  for (const item of items) {
    const group = /^\[(.+)\]$/.exec(item)?.[1];
    (group?.split('|') ?? [item]).forEach(checkSuite);
  }
  return [...new Set(items)];
}

function checkSuite(name: string): void {
  if (CIPHER_SUITES.includes(name)) return;
  if (/^TLS_(AES|CHACHA20)_/.test(name)) {
    throw new Refusal(`${quote(name)} is a TLS 1.3 suite, and Envoy always offers those; remove it`);
  }
  if (/^[!+@-]/.test(name)) throw new Refusal(`${quote(name)} is an OpenSSL rule; list the suites to offer instead`);
  throw new Refusal(`${quote(name)} is not a cipher suite of Envoy; did you mean ${nearest(name, CIPHER_SUITES)}?`);
}

const MODES = choice('off', 'auto');

// YAML 1.1 tools turn a bare off into false before we see it.
const WILDCARD_MODE: Kind<'off' | 'auto'> = {
  ...MODES,
  read: (text, warn) => (parseBoolean(text) === false ? 'off' : MODES.read(text, warn)),
};

/** The setting that names the default certificate of each listener group. */
export const DEFAULT_CERTIFICATE_KEYS = { external: 'certs-secret-name', local: 'cluster-cert-secret' } as const;

export const CERTIFICATES = {
  'wildcard-certificates': setting(WILDCARD_MODE, {
    about: `With \`auto\`, ask for the widest wildcard certificates that Serving's \`domain-template\` allows, and for a
      certificate per Route only where no wildcard can serve. Use it instead of Serving's \`external-domain-tls\`. An
      ACME issuer grants wildcards only by DNS-01.`,
    default: 'off',
  }),
  'wildcard-namespace-selector': setting(optional('a label selector', readSelector), {
    about: `The namespaces that get a wildcard of their own. Empty means all of them. System namespaces never get
      one.`,
    default: '',
    example: 'env in (prod,staging)',
  }),
  'certs-secret-name': setting(optional('the name of a Secret', readSecretName), {
    about: 'The TLS Secret that is served for an external name that no other certificate covers.',
    default: '',
    example: 'default-cert',
  }),
  'certs-secret-namespace': setting(optional('the name of a namespace', readNamespace), {
    about: "The namespace of `certs-secret-name`. Empty means the controller's own.",
    default: '',
  }),
  'cluster-cert-secret': setting(optional('the name of a Secret', readSecretName), {
    about: "A TLS Secret in the controller's namespace, for HTTPS on the cluster-local listener.",
    default: '',
  }),
  'cipher-suites': setting(
    { accepts: 'cipher suites separated by commas', read: readCipherSuites },
    {
      about: `The TLS 1.2 cipher suites that the gateway offers, best first; \`[A|B]\` ranks two alike. Empty leaves the
        choice to Envoy. The suites of TLS 1.3 are fixed.`,
      default: '',
      example: 'ECDHE-ECDSA-AES128-GCM-SHA256,ECDHE-RSA-AES128-GCM-SHA256',
    },
  ),
};
