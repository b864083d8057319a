// A client repeats a POST as a GET after a 301, but not after a 308. Knative's conformance suite asks for 301 on a GET.
// A route has only one status, so the gateway changes its own answer, which spares each rule a further route.
import type { Feature } from './feature.ts';
import { replyIs } from './local-replies.ts';

/** An authorization server's refusal counts as the gateway's own answer too, but has other details. */
const IS_301_FOR_ANOTHER_METHOD = replyIs(
  "response.code == 301 && response.code_details == 'direct_response' && !(request.method in ['GET', 'HEAD'])",
);

export const HTTPS_REDIRECT: Feature = {
  localReplies: (side) => (side === 'local' ? [] : [{ filter: IS_301_FOR_ANOTHER_METHOD, statusCode: 308 }]),
};
