// Envoy's unified matcher, which picks an action by predicates or by the value of one input.
import type { MessageInitShape } from '@bufbuild/protobuf';
import { ExtensionWithMatcherSchema } from '../generated/envoy/extensions/common/matching/v3/extension_matcher_pb.js';
import {
  CompositeSchema,
  ExecuteFilterActionSchema,
} from '../generated/envoy/extensions/filters/http/composite/v3/composite_pb.js';
import {
  HttpRequestHeaderMatchInputSchema,
  HttpResponseHeaderMatchInputSchema,
} from '../generated/envoy/type/matcher/v3/http_inputs_pb.js';
import type {
  Matcher_MatcherList_PredicateSchema,
  Matcher_OnMatchSchema,
  MatcherSchema,
} from '../generated/xds/type/matcher/v3/matcher_pb.js';
import type { StringMatcherSchema } from '../generated/xds/type/matcher/v3/string_pb.js';
import { containing, type Extension, extension } from './wire.ts';

export type Matcher = MessageInitShape<typeof MatcherSchema>;
export type Predicate = MessageInitShape<typeof Matcher_MatcherList_PredicateSchema>;
type OnMatch = MessageInitShape<typeof Matcher_OnMatchSchema>;

export function headerInput(headerName: string): Extension {
  return extension('header', HttpRequestHeaderMatchInputSchema, { headerName });
}

export function valueIs(input: Extension, value: MessageInitShape<typeof StringMatcherSchema>): Predicate {
  return { matchType: { case: 'singlePredicate', value: { input, matcher: { case: 'valueMatch', value } } } };
}

/** The regular expression must match the whole value. */
export function valueMatches(input: Extension, regex: string): Predicate {
  const engineType = { case: 'googleRe2', value: {} } as const;
  return valueIs(input, { matchPattern: { case: 'safeRegex', value: { regex, engineType } } });
}

export function requestContains(headerName: string, text: string): Predicate {
  return valueIs(headerInput(headerName), containing(text));
}

export function responseHeaderInput(headerName: string): Extension {
  return extension('header', HttpResponseHeaderMatchInputSchema, { headerName });
}

export function responseContains(headerName: string, text: string): Predicate {
  const input = responseHeaderInput(headerName);
  // Envoy refuses to look for an empty text.
  return text ? valueIs(input, containing(text)) : valueMatches(input, '\\C*');
}

export function or(predicate: Predicate[]): Predicate {
  return sole(predicate) ?? { matchType: { case: 'orMatcher', value: { predicate } } };
}

export function and(predicate: Predicate[]): Predicate {
  return sole(predicate) ?? { matchType: { case: 'andMatcher', value: { predicate } } };
}

/** Envoy refuses a list of one predicate. */
function sole(predicates: Predicate[]): Predicate | undefined {
  return predicates.length === 1 ? predicates[0] : undefined;
}

export function action(value: Extension): OnMatch {
  return { onMatch: { case: 'action', value } };
}

export function nested(value: Matcher): OnMatch {
  return { onMatch: { case: 'matcher', value } };
}

export function firstMatch(matchers: { predicate: Predicate; onMatch: OnMatch }[]) {
  return { matcherType: { case: 'matcherList', value: { matchers } } } as const;
}

export function byValue(input: Extension, map: Record<string, OnMatch>) {
  const treeType = { case: 'exactMatchMap', value: { map } } as const;
  return { matcherType: { case: 'matcherTree', value: { input, treeType } } } as const;
}

/** A filter that does nothing, unless its matcher comes to a `runFilter`. */
export function compositeFilter(name: string, xdsMatcher: Matcher): Extension {
  const extensionConfig = extension('composite', CompositeSchema, {});
  return extension(name, ExtensionWithMatcherSchema, { extensionConfig, xdsMatcher });
}

export function runFilter(filter: Extension): OnMatch {
  return action(extension('run', ExecuteFilterActionSchema, { typedConfig: filter }));
}

/**
 * Starts a filter only if a header meets one of the predicates, because finding out in Lua that there is nothing to do
 * costs a tenth of a request. The filter keeps its name and its settings on routes.
 */
export function withHeaderMatcher(filter: Extension, predicates: Predicate[]): Extension {
  return compositeFilter(filter.name, firstMatch([{ predicate: or(predicates), onMatch: runFilter(filter) }]));
}
