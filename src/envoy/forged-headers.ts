// Logs, authorization servers and applications believe some headers because the gateway sets them. A client's own
// copies are dropped before anything reads them. So are their twins: CGI, WSGI, Rack and PHP read `X_Forwarded_Prefix`,
// and PHP also `X.Forwarded.Prefix`, as `X-Forwarded-Prefix`. Other names with underscores pass.
import { matching } from './wire.ts';

/** Envoy limits the size of a regular expression, so there are several. */
const FORGED = [
  'x[-_.](envoy|portico)[-_.].*',
  'x([_.]forwarded[-_.]|-forwarded[_.])(for|host|port|prefix|proto|client[-_.]cert)',
  'x-forwarded-client[_.]cert|x([_.]request[-_.]|-request[_.])id',
  'k([_.](network|original)[-_.]|-(network|original)[_.])(hash|probe|host)',
  'knative([_.]serving[-_.]|-serving[_.]|-serving-default[_.]).*',
];

/** The early header mutations that drop them. */
export const DROP_FORGED_HEADERS = FORGED.map(
  (pattern) => ({ action: { case: 'removeOnMatch', value: { keyMatcher: matching(pattern) } } }) as const,
);
