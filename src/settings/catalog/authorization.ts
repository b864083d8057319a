import { readHostPort } from '../addresses.ts';
import { readDurationMs } from '../duration.ts';
import { quote, Refusal } from '../refusal.ts';
import { readSecretName } from '../scalars.ts';
import { readSelector } from '../selector.ts';
import { BOOLEAN, choice, integer, optional, setting, UINT32_MAX } from '../setting.ts';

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

export const AUTHORIZATION = {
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
      once that much or the end has arrived: streaming calls need 0, which sends no body.`,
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
  'extauthz-pack-as-bytes': setting(BOOLEAN, {
    about: 'Give a `grpc` server the body in `raw_body` instead of `body`, which holds only UTF-8.',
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
