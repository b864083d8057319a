import { coversHeader, describePatterns, type NamePattern, readNamePatterns } from '../../config/http-names.ts';
import { quote, Refusal } from '../../config/refusal.ts';
import { readDurationMs, readHostPort, readSecretName } from '../../config/scalars.ts';
import { readSelector } from '../../config/selector.ts';
import { BOOLEAN, choice, integer, type Kind, optional, setting, UINT32_MAX } from '../../config/setting.ts';
import type { Settings } from '../../settings/settings.ts';
import { hasNoEffect } from '../feature.ts';

const EXEMPTION = optional('a label selector', (text, warn) => {
  const selector = readSelector(text);
  if (selector.requirements.length === 0) warn(`${quote(text)} matches everything; to unset it, leave the value empty`);
  return selector;
});

function readTimeoutMs(text: string): number {
  return readDurationMs(/^\+?\d+(\.\d+)?$/.test(text) ? `${text}ms` : text);
}

function readPathPrefix(text: string): string {
  if (/^(\/[!-~]*)?$/.test(text) && !text.includes('#')) return text;
  throw new Refusal(`${quote(text)} is not a path; start it with "/", and percent-encode spaces and the like`);
}

/** These headers say where a message goes and where it ends, so they cannot pass from one message to another. */
const FRAMING_HEADERS = ['host', 'connection', 'content-length', 'te', 'transfer-encoding', 'upgrade'];
/** The gateway itself still needs these after the server has answered. */
const GATEWAY_HEADERS = ['x-forwarded-proto', 'x-portico-', 'x-envoy-', 'k-network-hash'];

function headerNames(example: string, forbidden: readonly string[]): Kind<readonly NamePattern[]> {
  return {
    accepts: 'header names separated by commas or spaces; a final `*` stands for any rest',
    read(text) {
      const patterns = readNamePatterns(text, example);
      for (const pattern of patterns) {
        const isIn = (family: string) =>
          family.endsWith('-') && coversHeader({ name: family, isPrefix: true }, pattern.name);
        const taken = forbidden.find((header) => coversHeader(pattern, header) || isIn(header));
        if (!taken) continue;
        const own = taken.endsWith('-') ? `${taken}*` : taken;
        throw new Refusal(
          `${quote(describePatterns([pattern]))} is not allowed, as ${own} is the gateway's own; remove it`,
        );
      }
      return patterns;
    },
  };
}

export const AUTHORIZATION_SETTINGS = {
  'extauthz-host': setting(optional('`host:port`', readHostPort), {
    about: 'The server that is asked to allow or deny each request. Empty turns authorization off.',
    default: '',
    example: 'auth.security.svc.cluster.local:9000',
  }),
  'extauthz-protocol': setting(choice('grpc', 'http', 'https'), {
    about: 'How the gateway talks to the authorization server.',
    default: 'grpc',
  }),
  'extauthz-ca-secret': setting(optional('the name of a Secret', readSecretName), {
    about: `A Secret in the controller's namespace whose \`ca.crt\` verifies an \`https\` authorization server. Empty
      means the system roots of the gateway's image.`,
    default: '',
  }),
  'extauthz-failure-mode-allow': setting(BOOLEAN, {
    about: 'Let requests pass when the authorization server fails or cannot be reached.',
    default: 'false',
  }),
  'extauthz-timeout': setting(
    { accepts: 'milliseconds, or a Go duration', read: readTimeoutMs },
    { about: 'How long to wait for a verdict before the server counts as failed.', default: '2000' },
  ),
  'extauthz-max-request-body-bytes': setting(integer(0, UINT32_MAX), {
    about: `How much of a request body the authorization server sees. The application still gets all of it, but only
      once that much or the end has arrived. 0 sends no body. A gRPC call to an HTTP/2 backend is checked without its
      body, so that it can stream.`,
    default: '8192',
  }),
  'extauthz-path-prefix': setting(
    { accepts: 'a path', read: readPathPrefix },
    {
      about: 'Put before the path of the request when an `http` or `https` server is asked.',
      default: '',
      example: '/check',
    },
  ),
  'extauthz-request-headers': setting(
    headerNames(
      'cookie',
      FRAMING_HEADERS.filter((name) => name !== 'host'),
    ),
    {
      about: "The client's headers that an `http` or `https` server gets besides `Host` and `Authorization`.",
      default: '',
      example: 'cookie',
    },
  ),
  'extauthz-upstream-headers': setting(headerNames('x-auth-request-email', [...FRAMING_HEADERS, ...GATEWAY_HEADERS]), {
    about: `The headers of an \`http\` or \`https\` server's approval that the application gets. A client's own copies
      reach no application, whatever the protocol, and even where the server is not asked.`,
    default: '',
    example: 'x-auth-request-email',
  }),
  'extauthz-client-headers': setting(headerNames('set-cookie', FRAMING_HEADERS), {
    about: "The headers of an `http` or `https` server's approval that are added to the application's answer.",
    default: '',
    example: 'set-cookie',
  }),
  'extauthz-hidden-cookies': setting(
    {
      accepts: 'cookie names separated by commas or spaces; a final `*` stands for any rest',
      read: (text) => readNamePatterns(text, '_oauth2_proxy*'),
    },
    {
      about:
        "The server's cookies, in any letter case. No application receives them, and no application's answer sets them.",
      default: '',
      example: '_oauth2_proxy*',
    },
  ),
  'extauthz-listeners': setting(choice('all', 'external'), {
    about: `With \`external\`, the server is not asked on the cluster-local listeners, where pods call each other. It is
      still asked on the private ones.`,
    default: 'all',
  }),
  'extauthz-pack-as-bytes': setting(BOOLEAN, {
    about: `Give a \`grpc\` server the body in \`raw_body\` instead of \`body\`, which holds only UTF-8. It then gets
      the bodies of gRPC calls too, so a call that waits for an answer before it ends cannot pass.`,
    default: 'false',
  }),
  'extauthz-exempt-namespace-selector': setting(EXEMPTION, {
    about: `Services in these namespaces skip authorization. If \`extauthz-exempt-service-selector\` is set too, a
      Service has to match both. A DomainMapping follows its target.`,
    default: '',
    example: 'kubernetes.io/metadata.name=public',
  }),
  'extauthz-exempt-service-selector': setting(EXEMPTION, {
    about: `Services with these labels skip authorization. Tenants write those labels, so without
      \`extauthz-exempt-namespace-selector\` any tenant can exempt itself.`,
    default: '',
    example: 'example.com/public=true',
  }),
};

export function authorizationWarnings(settings: Settings): string[] {
  const protocol = settings['extauthz-protocol'];
  const onlyFor = (key: keyof Settings, protocols: readonly string[]) =>
    settings[key] && !protocols.includes(protocol)
      ? [hasNoEffect(key, settings[key], `extauthz-protocol to ${protocols.join(' or ')}`)]
      : [];
  return [
    ...onlyFor('extauthz-pack-as-bytes', ['grpc']),
    ...onlyFor('extauthz-path-prefix', ['http', 'https']),
    ...onlyFor('extauthz-ca-secret', ['https']),
    ...headerWarnings(settings),
  ];
}

const FOR_HTTP = ['extauthz-request-headers', 'extauthz-client-headers'] as const;
const FOR_ANY_PROTOCOL = ['extauthz-upstream-headers', 'extauthz-hidden-cookies'] as const;

/** What is wrong with the keys that name headers and cookies, taken together. */
function headerWarnings(settings: Settings): string[] {
  const idle = (keys: readonly (typeof FOR_HTTP | typeof FOR_ANY_PROTOCOL)[number][], condition: string) =>
    keys
      .filter((key) => settings[key].length > 0)
      .map((key) => hasNoEffect(key, describePatterns(settings[key]), condition));
  if (!settings['extauthz-host']) return idle([...FOR_HTTP, ...FOR_ANY_PROTOCOL], 'extauthz-host');

  const names = (key: 'extauthz-request-headers' | 'extauthz-upstream-headers', header: string) =>
    settings[key].some((pattern) => coversHeader(pattern, header));
  if (settings['extauthz-protocol'] === 'grpc') {
    const lost = ['authorization', 'cookie'].filter((header) => names('extauthz-upstream-headers', header));
    return [
      ...idle(FOR_HTTP, 'extauthz-protocol to http or https'),
      ...lost.map((header) => `extauthz-upstream-headers: a grpc server never sees a client's ${header}; remove it`),
    ];
  }
  if (!names('extauthz-request-headers', 'cookie') || settings['extauthz-hidden-cookies'].length > 0) return [];
  return [
    "extauthz-request-headers: the server's cookies reach every application, which can replay them at its neighbours; name them in extauthz-hidden-cookies",
  ];
}
