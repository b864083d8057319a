import { parseBoolean } from '../boolean.ts';
import { readCipherSuites } from '../cipher-suites.ts';
import { readNamespace, readSecretName } from '../scalars.ts';
import { readSelector } from '../selector.ts';
import { choice, type Kind, optional, setting } from '../setting.ts';

const MODES = choice('off', 'auto');

// YAML 1.1 tools turn a bare off into false before we see it.
const WILDCARD_MODE: Kind<'off' | 'auto'> = {
  ...MODES,
  read: (text, warn) => (parseBoolean(text) === false ? 'off' : MODES.read(text, warn)),
};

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
