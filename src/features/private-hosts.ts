// The settings of private hosts, and the check that keeps their routes from the external listeners.

import { checkLimit, quote, SETTINGS_LIMITS } from '../config/refusal.ts';
import { readHostname, readList } from '../config/scalars.ts';
import { BOOLEAN, integer, optional, setting, UINT32_MAX } from '../config/setting.ts';
import { itemsOf, readText, readYaml } from '../config/yaml-value.ts';
import type { ListenerGroup } from '../envoy/config.ts';
import { LISTENER_HEADER } from '../envoy/headers.ts';
import { headerInput, or, valueIs } from '../envoy/matcher.ts';
import { encode } from '../envoy/resources.ts';
import { embed, exactly } from '../envoy/wire.ts';
import {
  Matcher_MatcherList_FieldMatcherSchema,
  Matcher_MatcherListSchema,
  Matcher_OnMatchSchema,
  MatcherSchema,
} from '../generated/xds/type/matcher/v3/matcher_pb.js';
import { hasPrivateHosts, isPrivateHost } from '../model/privacy.ts';
import type { Settings } from '../settings/settings.ts';
import { hasNoEffect } from './feature.ts';

/** Reads names between commas or spaces, or a YAML list. `*.corp.test` and `.corp.test` both mean `corp.test`. */
function readPrivateDomains(text: string): readonly string[] {
  const bare = text.replace(/(^|\s)#.*/g, '$1').replace(/(^|[\s,["'])\*?\./g, '$1');
  const domains = /^\s*[-[]/.test(bare)
    ? itemsOf(readYaml(bare)).map((item) => readText(item, readHostname))
    : readList(bare).map(readHostname);
  checkLimit(domains.length, SETTINGS_LIMITS.listItems, 'domains');
  return [...new Set(domains)];
}

const HOP_COUNT = integer(0, UINT32_MAX);

export const PRIVATE_HOST_SETTINGS = {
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

export function privacyWarnings(settings: Settings): string[] {
  const idle = (['private-proxy-protocol', 'private-trusted-hops-count'] as const)
    .filter((key) => settings[key] !== undefined && !hasPrivateHosts(settings))
    .map((key) => hasNoEffect(key, settings[key], 'private-domains'));
  const overruled = settings['shared-hosts']
    .filter((shared) => shared.private === false && isPrivateHost(shared.host, settings))
    .map(
      ({ host }) => `shared-hosts: ${quote(host)} is under private-domains, so it is private; remove "private: false"`,
    );
  return [...idle, ...overruled];
}

// A private host's routes all stand behind one check of the listener. So nothing that the host has, now or later, can
// be reached from an external listener: no rule, mount, redirect or stub. The check is part of the route table, so a
// host turns private in one instant, also for open connections, and no listener changes.

const arrivedOn = (group: ListenerGroup) => valueIs(headerInput(LISTENER_HEADER), exactly(group));

const FROM_INSIDE = encode(Matcher_MatcherList_FieldMatcherSchema, {
  predicate: or([arrivedOn('private'), arrivedOn('local')]),
});

/** Wraps the encoded matcher of a virtual host, so that a request from an external listener finds no route. */
export function privateMatcher(matcher: readonly Uint8Array[]): Uint8Array[] {
  const onMatch = embed(Matcher_OnMatchSchema.field.matcher, matcher);
  const entry = [FROM_INSIDE, ...embed(Matcher_MatcherList_FieldMatcherSchema.field.onMatch, onMatch)];
  return embed(MatcherSchema.field.matcherList, embed(Matcher_MatcherListSchema.field.matchers, entry));
}
