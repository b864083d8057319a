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
  return { pathSpecifier: { case: PATH_SPECIFIERS[pathType], value: path }, headers: matchers } as const;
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
