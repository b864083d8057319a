// Envoy's own errors have no body, or one that tells of the backend's connection. These say what a client needs to know
// and nothing else. Envoy applies them only to the answers that it makes itself, so other requests pay nothing.

import { formatted, OWN_BODY } from '../envoy/headers.ts';
import type { Manager } from '../envoy/http.ts';
import { requestHas, where } from '../envoy/log-filter.ts';
import { textFormat } from '../envoy/wire.ts';
import type { ManagerFeature } from './feature.ts';

type LocalReply = NonNullable<NonNullable<Manager['localReplyConfig']>['mappers']>[number];

const REASONS = {
  401: 'Sign in, or send a valid token.',
  403: 'Access is denied.',
  404: 'Nothing is served at this address.',
  429: 'Too many requests. Try again later.',
  503: 'The service is unavailable.',
};

const reasonsByStatus = Object.entries(REASONS).map(([status, reason]) => `${status}:'${reason}'`);
const REASON = `%CEL({${reasonsByStatus.join()}}[response.code])%`;

/** A client can write this id. Envoy escapes it in JSON and in a gRPC message. */
const REQUEST_ID = '%REQ(X-REQUEST-ID):128%';
/** Envoy cannot escape HTML, so a page shows only an id that needs no escaping. */
const PLAIN_REQUEST_ID = `%CEL(request.id.matches('^[[:word:].:=/+-]+$') ? request.id : '-'):128%`;

const PAGE = `<!doctype html>
<html lang="en"><meta name="viewport" content="width=device-width"><title>Error %RESPONSE_CODE%</title>
<body style="font-family:sans-serif;margin:3em"><h1>Error %RESPONSE_CODE%</h1>
<p>${REASON}</p>
<p>Request ID: <code>${PLAIN_REQUEST_ID}</code></p>
`;

/** Envoy counts an authorization server's refusal among its own answers, but that has the server's body. */
const IS_ANOTHER_ANSWER = where(
  [
    `!(response.code in [${Object.keys(REASONS).join()}])`,
    "response.code_details == 'ext_authz_denied'",
    `'${OWN_BODY}' in metadata.filter_metadata`,
  ].join(' || '),
);

/** No request counts as a health check, as the gateway has no filter for them. */
const ANY_REQUEST = { filterSpecifier: { case: 'notHealthCheckFilter', value: {} } } as const;

/** An error's body differs for each request. */
const headersToAdd = [formatted('cache-control', 'no-store')];

const ERROR_BODIES: LocalReply[] = [
  { filter: IS_ANOTHER_ANSWER },
  {
    // Envoy turns this body into the message of a gRPC status.
    filter: requestHas('content-type', 'application/grpc'),
    headersToAdd,
    bodyFormatOverride: { format: textFormat(`${REASON} Request ID: ${REQUEST_ID}`) },
  },
  {
    filter: requestHas('accept', 'text/html'),
    headersToAdd,
    bodyFormatOverride: { format: textFormat(PAGE), contentType: 'text/html; charset=utf-8' },
  },
  {
    filter: ANY_REQUEST,
    headersToAdd,
    bodyFormatOverride: {
      format: { case: 'jsonFormat', value: { status: '%RESPONSE_CODE%', reason: REASON, request_id: REQUEST_ID } },
    },
  },
];

// A client repeats a POST as a GET after a 301, but not after a 308. Knative's conformance suite asks for 301 on a GET.
// A route has only one status, so the gateway changes its own answer, which spares each rule a further route.

/** An authorization server's refusal counts as the gateway's own answer too, but has other details. */
const IS_301_FOR_ANOTHER_METHOD = where(
  "response.code == 301 && response.code_details == 'direct_response' && !(request.method in ['GET', 'HEAD'])",
);

/**
 * A browser would keep the redirect that adds a prefix's final slash for ever. If the application later keeps its prefix
 * and redirects the other way, as Next.js does, that browser would go round in circles.
 */
const FINAL_SLASH: LocalReply = {
  filter: where("response.code == 308 && response.code_details == 'direct_response'"),
  headersToAdd,
};

/** Of these replies, the first that fits applies. */
export const LOCAL_REPLIES: ManagerFeature = {
  manager(_settings, group) {
    const redirects = group === 'local' ? [] : [{ filter: IS_301_FOR_ANOTHER_METHOD, statusCode: 308 }];
    return { localReplyConfig: { mappers: [...redirects, FINAL_SLASH, ...ERROR_BODIES] } };
  },
};
