// The settings that belong to no feature: those of routing, of connections and of certificates.
import { INGRESS_CLASS } from '../api/names.ts';
import { checkLimit, nearest, quote, Refusal } from '../config/refusal.ts';
import {
  parseBoolean,
  readDurationMs,
  readInteger,
  readIpAddresses,
  readList,
  readNamespace,
  readSecretName,
} from '../config/scalars.ts';
import { readSelector } from '../config/selector.ts';
import { BOOLEAN, choice, integer, type Kind, optional, setting, UINT32_MAX } from '../config/setting.ts';
import { MOUNT_SETTINGS } from '../features/mounts/shared-hosts.ts';

const MAX_SHARDS = 1024;

const SHARD_COUNT: Kind<number> = {
  accepts: `a whole number from 0 to ${MAX_SHARDS}`,
  read: (text) => {
    const shards = readInteger(text, 0, MAX_SHARDS);
    return shards === 1 ? 0 : shards;
  },
};

function readOtherClass(text: string): string {
  const folded = text.toLowerCase();
  const fix = "name the other plugin's, such as kourier.ingress.networking.knative.dev";
  if (folded === INGRESS_CLASS) throw new Refusal(`${quote(text)} is our own class; ${fix}`);
  if (!/^[\w./-]{1,253}$/.test(text)) throw new Refusal(`${quote(text)} is not an ingress class; ${fix}`);
  // Classes compare exactly, and only Knative's own are known to be in lower case.
  return folded.endsWith('.knative.dev') ? folded : text;
}

export const ROUTING = {
  ...MOUNT_SETTINGS,
  'allow-external-names': setting(BOOLEAN, {
    about: `Whether a backend may be an ExternalName Service that points anywhere but at our own gateway. Such a name
      lets whoever writes it reach anything that the gateway can.`,
    default: 'false',
  }),
  'https-redirects': setting(choice('gateway', 'proxy'), {
    about: `Who sends plain HTTP clients to HTTPS. With \`proxy\` the gateway never does, and leaves it to whatever ends
      TLS in front of it. It takes the place of Kourier's variable \`KOURIER_HTTPOPTION_DISABLED\`.`,
    default: 'gateway',
  }),
  'route-shards': setting(SHARD_COUNT, {
    about: `Splits the routes into this many tables, so that a change resends only one of them; 0 and 1 both mean a
      single table. It pays with thousands of Services. Turning shards on or off replaces the listeners, which drains
      their connections for ten minutes. Until then, or until the gateways restart, a change costs as much as with one table.`,
    default: '0',
    example: '256',
  }),
  'shadow-ingress-class': setting(optional('an ingress class other than ours', readOtherClass), {
    about: `Also serve the KIngresses of this class, without writing to them. In a migration the traffic can then move
      first, and the class afterwards.`,
    default: '',
    example: 'kourier.ingress.networking.knative.dev',
  }),
};

const MAX_PROTOCOLS = 8;
/** A protocol's name, and perhaps its version, as in `SPDY/3.1`. */
const PROTOCOL = /^[a-z0-9][a-z0-9._+/-]{0,39}$/;

/** The names in lower case. `none` stands for the empty list, since an empty value means the default. */
function readUpgradeProtocols(text: string): string[] {
  const names = [...new Set(readList(text.toLowerCase()))].sort();
  if (names.join() === 'none') return [];
  checkLimit(names.length, MAX_PROTOCOLS, 'protocols');
  for (const name of names) {
    if (name === 'none') throw new Refusal('"none" cannot stand beside a protocol; remove one of them');
    if (name === 'h2c') throw new Refusal('"h2c" cannot pass, as the gateway speaks HTTP/2 itself; remove it');
    if (!PROTOCOL.test(name)) {
      throw new Refusal(`${quote(name)} is not the name of a protocol; use up to 40 letters, digits and "-_.+/"`);
    }
  }
  return names;
}

export const CONNECTIONS = {
  'listen-ip-addresses': setting(
    { accepts: 'IP addresses separated by commas', read: readIpAddresses },
    {
      about: `The addresses that the gateway binds. Empty means every address of the gateway Services' IP families.
        \`::\` alone takes IPv4 too.`,
      default: '',
      example: '0.0.0.0,::',
    },
  ),
  'enable-proxy-protocol': setting(BOOLEAN, {
    about: `Take the client's address from the PROXY protocol header that a TCP load balancer sends ahead of the data.
      The external listeners then require the header, and the cluster-local ones accept it. It implies
      \`use-remote-address\`.`,
    default: 'false',
  }),
  'trusted-hops-count': setting(integer(0, UINT32_MAX), {
    about: `How many proxies in front of the gateway are believed, counted from the end of \`X-Forwarded-For\`. Above 0,
      their \`X-Forwarded-Proto\` also decides redirects and the scheme that a mounted Service is told. Behind N
      proxies, write N and turn \`use-remote-address\` on: without that, Envoy believes one hop more.`,
    default: '0',
  }),
  'use-remote-address': setting(BOOLEAN, {
    about: `Treat the peer of the connection as the client, and append it to \`X-Forwarded-For\`, instead of going by
      that header alone.`,
    default: 'false',
  }),
  'stream-idle-timeout': setting(
    { accepts: 'a Go duration', read: readDurationMs },
    {
      about: 'End a request or stream that has been silent in both directions for this long. `0s` never does.',
      default: '0s',
      example: '5m',
    },
  ),
  'request-headers-timeout': setting(
    { accepts: 'a Go duration', read: readDurationMs },
    {
      about: `End a request whose headers are not complete this long after their first byte. The body may take any
        time. \`0s\` never does.`,
      default: '20s',
    },
  ),
  'max-request-headers-kb': setting(integer(64, 8192), {
    about: `The most that a request's line and headers may take together, in KiB. A larger request gets 431, or in
      HTTP/2 a reset.`,
    default: '128',
  }),
  'max-response-headers-kb': setting(integer(64, 8192), {
    about: `The most that the headers of a backend's response may take together, in KiB. The client of a larger one gets
      502. A change closes the gateways' idle connections to backends.`,
    default: '256',
  }),
  'upgrade-protocols': setting(
    { accepts: 'up to 8 protocols separated by commas, or `none`', read: readUpgradeProtocols },
    {
      about: `The protocols that a client and a backend may switch to with \`Upgrade\`. An offer of any other is ignored,
        and the request is served as plain HTTP. After a switch the gateway no longer sees requests, so it cannot
        authorize or log them.`,
      default: 'websocket',
      example: 'websocket, spdy/3.1',
    },
  ),
  'http2-window-kb': setting(integer(64, 16_384), {
    about: `The flow-control window of a client's HTTP/2 stream, in KiB. An upload moves at least half of it in one round
      trip, which by default is 110 Mbit/s over 50 ms. A download that is not read holds all of it in the gateway's memory.`,
    default: '1344',
    example: '4096',
  }),
  'disable-envoy-server-header': setting(BOOLEAN, {
    about: "Leave the `Server` header of a response as the application sent it, instead of setting Envoy's.",
    default: 'false',
  }),
};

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
