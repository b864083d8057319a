// Finding out in Lua that there is nothing to do would cost a tenth of a request. So some scripts are started only if a
// header of the request or of the response holds a clue.
import { ExtensionWithMatcherSchema } from '../generated/envoy/extensions/common/matching/v3/extension_matcher_pb.js';
import {
  CompositeSchema,
  ExecuteFilterActionSchema,
} from '../generated/envoy/extensions/filters/http/composite/v3/composite_pb.js';
import { HttpResponseHeaderMatchInputSchema } from '../generated/envoy/type/matcher/v3/http_inputs_pb.js';
import { headerInput } from './headers.ts';
import { extension } from './wire.ts';

const ANY_BYTES = {
  matchPattern: { case: 'safeRegex', value: { engineType: { case: 'googleRe2', value: {} }, regex: '\\C*' } },
} as const;

function holds(input: ReturnType<typeof headerInput>, text: string) {
  // Envoy refuses to look for an empty text.
  const value = text ? ({ matchPattern: { case: 'contains', value: text } } as const) : ANY_BYTES;
  return { matchType: { case: 'singlePredicate', value: { input, matcher: { case: 'valueMatch', value } } } } as const;
}

export function requestHolds(headerName: string, text: string) {
  return holds(headerInput(headerName), text);
}

export function responseHolds(headerName: string, text: string) {
  return holds(extension('header', HttpResponseHeaderMatchInputSchema, { headerName }), text);
}

/** Wraps a filter, which keeps its name and its settings on routes. */
export function withHeaderMatcher(filter: ReturnType<typeof extension>, clues: ReturnType<typeof holds>[]) {
  const matcher = {
    predicate: { matchType: { case: 'orMatcher', value: { predicate: clues } } },
    onMatch: {
      onMatch: { case: 'action', value: extension('run', ExecuteFilterActionSchema, { typedConfig: filter }) },
    },
  } as const;
  return extension(filter.name, ExtensionWithMatcherSchema, {
    extensionConfig: extension('composite', CompositeSchema, {}),
    xdsMatcher: { matcherType: { case: 'matcherList', value: { matchers: [matcher] } } },
  });
}
