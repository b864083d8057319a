// Logs, authorization servers and applications believe some headers because the gateway sets them. A client's own
// copies are dropped before anything reads them. So are their twins: CGI, WSGI, Rack and PHP read `X_Forwarded_Prefix`,
// and PHP also `X.Forwarded.Prefix`, as `X-Forwarded-Prefix`. Other names with underscores pass.

/**
 * Envoy limits the size of a regular expression, so there are several. Each begins with `^` and a literal, by which RE2
 * turns most names down without running its automaton.
 */
export const FORGED_HEADER_PATTERNS = [
  '^x[-_.](envoy|portico)[-_.].*',
  '^x([_.]forwarded[-_.]|-forwarded[_.])(for|host|port|prefix|proto|client[-_.]cert)',
  '^x(-forwarded-client[_.]cert|([_.]request[-_.]|-request[_.])id)',
  '^k([_.](network|original)[-_.]|-(network|original)[_.])(hash|probe|host)',
  '^knative([_.]serving[-_.]|-serving[_.]|-serving-default[_.]).*',
];

/**
 * Nothing checks or replaces a trailer. So the names that the gateway or Knative would check or replace in a header are
 * dropped as well.
 */
export const FORGED_TRAILER_PATTERNS = [
  ...FORGED_HEADER_PATTERNS,
  '^x-forwarded-(for|host|port|prefix|proto|client-cert)',
  '^(x-request-id|k-(network|original)-(hash|probe|host))',
  '^knative-serving-.*',
  '^(authorization|cookie|forwarded|host)',
];

const FORGED = new RegExp(`(?:${FORGED_HEADER_PATTERNS.join('|')})$`);

/** Whether the gateway drops a client's header of this name, which is in lower case. */
export function isForged(name: string): boolean {
  return FORGED.test(name);
}
