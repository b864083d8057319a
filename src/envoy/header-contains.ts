import type { HeaderMatcher } from './match.ts';

export function headerContains(name: string, text: string): HeaderMatcher {
  const value = { matchPattern: { case: 'contains', value: text } } as const;
  return { name, headerMatchSpecifier: { case: 'stringMatch', value } };
}
