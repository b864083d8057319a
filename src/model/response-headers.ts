import type { ResponseHeaders } from '../settings/policy/response-headers.ts';
import type { Rule } from './rule.ts';

/** A browser applies these to the whole host, or to more than the page that they came with. */
const HOST_WIDE_HEADERS = new Set([
  'accept-ch',
  'alt-svc',
  'clear-site-data',
  'critical-ch',
  'expect-ct',
  'nel',
  'origin-agent-cluster',
  'public-key-pins',
  'public-key-pins-report-only',
  'report-to',
  'secure-session-registration',
  'service-worker-allowed',
  'set-cookie',
  'set-cookie2',
  'set-login',
  'strict-transport-security',
  'use-as-dictionary',
]);

/**
 * What a rule's policies do to response headers. The first policy that names a header decides, and the operator's come
 * first. On a mount of a shared host, a tenant's policy sets no header that would reach the neighbours. A Dispatcher's
 * stripped prefix has no neighbours but the team's own.
 */
export function responseHeadersOf({ service, mount, dispatched }: Rule): ResponseHeaders {
  const set = new Map<string, string>();
  const remove = new Set<string>();
  const isOpen = (name: string) => !set.has(name) && !remove.has(name);
  for (const { responseHeaders, enforced } of service.policies ?? []) {
    const isConfined = mount !== undefined && !dispatched && !enforced;
    for (const [name, value] of responseHeaders?.set ?? []) {
      if (isOpen(name) && !(isConfined && HOST_WIDE_HEADERS.has(name))) set.set(name, value);
    }
    for (const name of responseHeaders?.remove ?? []) if (isOpen(name)) remove.add(name);
  }
  return { set: [...set], remove: [...remove] };
}
