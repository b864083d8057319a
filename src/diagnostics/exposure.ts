// Whether a route lets in somebody from outside the cluster whom nothing has checked.
import { liesUnder } from '../features/authentication/schema.ts';
import type { Rule } from '../model/rule.ts';
import { isChallenge, isPublic } from '../model/rules.ts';
import { restrictsAccess } from '../settings/policy.ts';
import type { Settings } from '../settings/settings.ts';
import type { RouteReport } from './reports.ts';

export function exposureOf(
  rule: Rule,
  isPrivate: boolean,
  settings: Settings,
): Pick<RouteReport, 'exposure' | 'publicPaths'> {
  const { closed, policies = [], skipAuthorization } = rule.service;
  const isServed = isPublic(rule) && rule.action.type === 'forward' && !closed && !isChallenge(rule.match);
  if (!isServed || (settings['extauthz-host'] && !skipAuthorization)) return { exposure: 'none' };

  const restricting = policies.filter(restrictsAccess);
  if (restricting.length > 0) {
    const lists = restricting.map(({ sourceRanges, authentication }) =>
      sourceRanges ? [] : (authentication?.publicPaths ?? []),
    );
    const publicPaths = [...new Set(lists.flat())].filter((path) => lists.every((list) => liesUnder(path, list)));
    return publicPaths.length > 0 ? { exposure: 'public-paths', publicPaths } : { exposure: 'none' };
  }
  if (isPrivate) return { exposure: 'private-host' };
  return { exposure: policies.some((policy) => policy.public) ? 'declared-public' : 'open' };
}
