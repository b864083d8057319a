// A private host's routes all stand behind one check of the listener. So nothing that the host has, now or later, can be
// reached from the external side: no rule, mount, redirect or stub. The check is part of the route table, so a host
// turns private in one instant, also for open connections, and no listener changes.
import {
  Matcher_MatcherList_FieldMatcherSchema,
  Matcher_MatcherListSchema,
  Matcher_OnMatchSchema,
  MatcherSchema,
} from '../generated/xds/type/matcher/v3/matcher_pb.js';
import { headerInput, LISTENER_HEADER } from './headers.ts';
import { encode } from './resources.ts';
import { embed, exactly } from './wire.ts';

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
