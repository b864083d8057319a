// A private host is served behind the Service portico-private and to pods, but not behind portico. Privacy belongs to
// the name alone, whichever object has rules on it.
import { readHostname } from '../../config/addresses.ts';
import { checkLimit, SETTINGS_LIMITS } from '../../config/refusal.ts';
import { readList } from '../../config/scalars.ts';
import { BOOLEAN, integer, optional, setting, UINT32_MAX } from '../../config/setting.ts';
import { itemsOf, readText, readYaml } from '../../config/yaml-value.ts';
import { headerInput, LISTENER_HEADER } from '../../envoy/headers.ts';
import { encode } from '../../envoy/resources.ts';
import { embed, exactly } from '../../envoy/wire.ts';
import {
  Matcher_MatcherList_FieldMatcherSchema,
  Matcher_MatcherListSchema,
  Matcher_OnMatchSchema,
  MatcherSchema,
} from '../../generated/xds/type/matcher/v3/matcher_pb.js';
import type { SharedHost } from '../mounts/shared-hosts.ts';

/** The settings that say which hosts are private. */
export interface Privacy {
  readonly 'private-domains': readonly string[];
  readonly 'shared-hosts': readonly Pick<SharedHost, 'host' | 'private'>[];
}

/** Reads names between commas or spaces, or a YAML list. `*.corp.test` and `.corp.test` both mean `corp.test`. */
export function readPrivateDomains(text: string): readonly string[] {
  const bare = text.replace(/(^|\s)#.*/g, '$1').replace(/(^|[\s,["'])\*?\./g, '$1');
  const domains = /^\s*[-[]/.test(bare)
    ? itemsOf(readYaml(bare)).map((item) => readText(item, readHostname))
    : readList(bare).map(readHostname);
  checkLimit(domains.length, SETTINGS_LIMITS.listItems, 'domains');
  return [...new Set(domains)];
}

/** `host` is in lower case, without port or final dot. */
export function isPrivateHost(host: string, privacy: Privacy): boolean {
  return (
    privacy['private-domains'].some((domain) => host === domain || host.endsWith(`.${domain}`)) ||
    privacy['shared-hosts'].some((shared) => shared.private && shared.host === host)
  );
}

export function hasPrivateHosts(privacy: Privacy): boolean {
  return privacy['private-domains'].length > 0 || privacy['shared-hosts'].some((shared) => shared.private);
}

/** Only what decides privacy, so that two settings which agree on it give equal results. */
export function privacyOf(settings: Privacy): Privacy {
  const privateOnes = settings['shared-hosts'].filter((shared) => shared.private);
  return {
    'private-domains': settings['private-domains'],
    'shared-hosts': privateOnes.map(({ host }) => ({ host, private: true })),
  };
}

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

// A private host's routes all stand behind one check of the listener. So nothing that the host has, now or later, can be
// reached from the external side: no rule, mount, redirect or stub. The check is part of the route table, so a host
// turns private in one instant, also for open connections, and no listener changes.

function arrivedOn(side: 'private' | 'local') {
  const value = { input: headerInput(LISTENER_HEADER), matcher: { case: 'valueMatch', value: exactly(side) } } as const;
  return { matchType: { case: 'singlePredicate', value } } as const;
}

const FROM_INSIDE = encode(Matcher_MatcherList_FieldMatcherSchema, {
  predicate: { matchType: { case: 'orMatcher', value: { predicate: [arrivedOn('private'), arrivedOn('local')] } } },
});

/** Wraps the encoded matcher of a virtual host, so that a request from the external side finds no route. */
export function privateMatcher(matcher: readonly Uint8Array[]): Uint8Array[] {
  const onMatch = embed(Matcher_OnMatchSchema.field.matcher, matcher);
  const entry = [FROM_INSIDE, ...embed(Matcher_MatcherList_FieldMatcherSchema.field.onMatch, onMatch)];
  return embed(MatcherSchema.field.matcherList, embed(Matcher_MatcherListSchema.field.matchers, entry));
}
