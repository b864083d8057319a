// A Dispatcher's stripped prefix behaves as a mount does, although its host need not be a shared one.
import { isPublic, type Rule } from '../../model/rule.ts';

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

/** The log's reason for a request that no rule matches, and whose Referer names no mount to lead it back to. */
export const NO_USABLE_REFERER = 'no_usable_referer';

// OAuth clients find the metadata of https://HOST/PREFIX by putting a well-known path in front of the prefix (RFC 8414
// and RFC 9728). That lies outside the mount, so the gateway serves it from the mount.

export const PROTECTED_RESOURCE = '/.well-known/oauth-protected-resource';
export const AUTHORIZATION_SERVER = '/.well-known/oauth-authorization-server';
const OPENID_CONFIGURATION = '/.well-known/openid-configuration';
export const WELL_KNOWN_DOCUMENTS = [PROTECTED_RESOURCE, AUTHORIZATION_SERVER, OPENID_CONFIGURATION];

/** The well-known path that a path begins with, if more follows it. */
export function insertedDocument(path: string): string | undefined {
  return WELL_KNOWN_DOCUMENTS.find((document) => path.startsWith(`${document}/`));
}

/**
 * The mounts get the inserted paths just ahead of this rule of a shared host, which is the first that would take them all,
 * as `/` does. So a rule that is written for one of those paths keeps it.
 */
export function firstRuleAboveDocuments(rules: readonly Rule[]): Rule | undefined {
  return rules.find((rule) => isPublic(rule) && WELL_KNOWN_DOCUMENTS.some((path) => path.startsWith(rule.match.path)));
}

/** Where below its mount an application has a document. `rest` is what follows the prefix in the client's path. */
export function documentPath(document: string, prefix: string, rest: string): string {
  // A resource's metadata is named for the resource's whole public path, which the application has been told.
  if (document === PROTECTED_RESOURCE) return document + prefix + rest;
  const issuerPath = rest.replace(/\/$/, '');
  return document === AUTHORIZATION_SERVER ? document + issuerPath : issuerPath + document;
}
