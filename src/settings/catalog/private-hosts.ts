import { readPrivateDomains } from '../private-hosts.ts';
import { BOOLEAN, integer, optional, setting, UINT32_MAX } from '../setting.ts';

const HOP_COUNT = integer(0, UINT32_MAX);

export const PRIVATE_HOSTS = {
  'private-domains': setting(
    { accepts: 'domains separated by commas or spaces, or a YAML list', read: readPrivateDomains },
    {
      about: `These domains, and all hosts under them, are served behind the Service \`portico-private\` and give 404
        behind \`portico\`. Their Services are mounted on private shared hosts only.`,
      default: '',
      example: 'corp.example.com',
    },
  ),
  'private-proxy-protocol': setting(optional(BOOLEAN.accepts, BOOLEAN.read), {
    about: 'Takes the place of `enable-proxy-protocol` behind `portico-private`. Empty means the same as that.',
    default: '',
    example: 'false',
  }),
  'private-trusted-hops-count': setting(optional(HOP_COUNT.accepts, HOP_COUNT.read), {
    about: `Takes the place of \`trusted-hops-count\` behind \`portico-private\`. Empty means the same as that. Write 0
      if only the public side has a proxy in front of it, or clients of the private side can claim any address.`,
    default: '',
    example: '0',
  }),
};
