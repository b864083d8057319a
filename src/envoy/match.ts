import type { MessageInitShape } from '@bufbuild/protobuf';
import type { HeaderMatcherSchema } from '../generated/envoy/config/route/v3/route_components_pb.js';
import type { Match } from '../model/rule.ts';
import { LISTENER_HEADER } from './headers.ts';
import { beginning, containing, exactly } from './wire.ts';

export type HeaderMatcher = MessageInitShape<typeof HeaderMatcherSchema>;

/** Browsers send Sec-Fetch-Mode only to secure origins. Elsewhere, a navigation is what asks for HTML. */
export const NAVIGATIONS: readonly (readonly HeaderMatcher[])[] = [
  [headerIs('sec-fetch-mode', 'navigate')],
  [headerAbsent('sec-fetch-mode'), headerContains('accept', 'text/html')],
];

const PATH_SPECIFIERS = { prefix: 'prefix', segment: 'pathSeparatedPrefix', exact: 'path' } as const;

export function routeMatch({ visibility, pathType, path, headers, notForPods }: Match) {
  const matchers = headers.map(([name, value]) => headerIs(name, value));
  if (visibility === 'ClusterLocal') matchers.push(headerIs(LISTENER_HEADER, 'local'));
  if (notForPods) matchers.push({ ...headerIs(LISTENER_HEADER, 'local'), invertMatch: true });
  const pathSpecifier = { case: PATH_SPECIFIERS[pathType], value: path } as const;
  if (!/%\d?[A-F]/.test(path)) return { pathSpecifier, headers: matchers };
  return { pathSpecifier, caseSensitive: false, headers: [...matchers, pathBeginsInAnyEscapeCase(path)] };
}

/**
 * Envoy compares percent-escapes as text, and the application must get them as they were sent, as a signature may cover
 * them. So a path that has letters in its escapes is matched in any case, and this matcher holds its other letters to
 * theirs. A route that matched by this expression alone could not strip a prefix.
 */
function pathBeginsInAnyEscapeCase(path: string): HeaderMatcher {
  const regex = `${path.replace(/[$()*+.[\]]/g, '\\$&').replace(/%../g, '(?i:$&)')}\\C*`;
  // Without a size of its own, an expression may have only 100 instructions. This one has about one for each character.
  const engineType = { case: 'googleRe2', value: { maxProgramSize: 100 + regex.length } } as const;
  const value = { matchPattern: { case: 'safeRegex', value: { regex, engineType } } } as const;
  return { name: ':path', headerMatchSpecifier: { case: 'stringMatch', value } };
}

export function headerIs(name: string, value: string): HeaderMatcher {
  return { name, headerMatchSpecifier: { case: 'stringMatch', value: exactly(value) } };
}

export function headerBegins(name: string, value: string): HeaderMatcher {
  return { name, headerMatchSpecifier: { case: 'stringMatch', value: beginning(value) } };
}

export function headerPresent(name: string): HeaderMatcher {
  return { name, headerMatchSpecifier: { case: 'presentMatch', value: true } };
}

export function headerAbsent(name: string): HeaderMatcher {
  return { name, headerMatchSpecifier: { case: 'presentMatch', value: false } };
}

export function headerContains(name: string, text: string): HeaderMatcher {
  return { name, headerMatchSpecifier: { case: 'stringMatch', value: containing(text) } };
}
