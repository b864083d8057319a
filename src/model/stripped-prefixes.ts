// A Dispatcher's stripped prefix behaves as a mount does, although its host need not be a shared one.
import type { Rule } from './rule.ts';

/**
 * A rule that ends at a segment and strips a prefix takes several routes, as the prefix is rewritten differently with
 * and without a slash after it. This returns one rule for each, in order. Any other rule is returned as it is.
 */
export function spelledOut(rule: Rule): Rule[] {
  const { match, mount } = rule;
  if (match.pathType !== 'segment' || !mount?.strip) return [rule];
  const bare: Rule = { ...rule, match: { ...match, pathType: 'exact' } };
  const below: Rule = { ...rule, match: { ...match, pathType: 'prefix', path: `${match.path}/` } };
  if (match.path !== mount.prefix) return [bare, below];
  // A browser resolves a page's relative links against its address, which therefore needs the slash.
  const forBrowsers: Rule = {
    ...rule,
    match: { ...bare.match, navigation: true },
    action: { type: 'redirect', path: `${mount.prefix}/` },
  };
  return [forBrowsers, bare, below];
}

/** Whether some of a host's rules redirect the strays that no rule matches, or also those that a `/` rule matches. */
export function redirectsStrays(rules: readonly Rule[], which: 'unrouted' | 'always'): boolean {
  return rules.some(({ mount }) => mount?.strays === 'always' || mount?.strays === which);
}
