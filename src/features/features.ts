import { ACCESS_LOG } from './access-log/access-log.ts';
import { AUTHENTICATION, TOKEN_GUARD } from './authentication/authentication.ts';
import { COMPRESS } from './compress/compress.ts';
import { CORS } from './cors/cors.ts';
import { DROP_UPLOADS, UNFORWARDED_UPLOADS } from './early-answers/early-answers.ts';
import { AUTHORIZATION } from './ext-authz/ext-authz.ts';
import { FORGED_TRAILERS } from './forged-headers.ts';
import { GRPC_WEB } from './grpc-web/grpc-web.ts';
import { LOCAL_REPLIES } from './local-replies.ts';
import { RESPONSE_REWRITE } from './mounts/response-rewrite.ts';
import { STRAYS } from './mounts/strays.ts';
import { RATE_LIMIT } from './rate-limit/rate-limit.ts';
import { RESPONSE_HEADERS } from './response-headers.ts';
import { SERVICE_METRICS } from './service-metrics/service-metrics.ts';
import { CLIENT_ADDRESS } from './source-ranges/client-address.ts';
import { SOURCE_RANGES } from './source-ranges/source-ranges.ts';
import { CHOOSE_REVISION, STICKY_REVISION } from './sticky-revision/sticky-revision.ts';
import { TRACING } from './tracing.ts';

/**
 * All features, the fields of a policy among them. A request meets them in this order, and its response in the reverse
 * order. Whatever changes a request's route comes before authorization, which must judge the route that is taken.
 */
export const FEATURES = [
  ACCESS_LOG,
  SERVICE_METRICS,
  TRACING,
  DROP_UPLOADS,
  STRAYS,
  CHOOSE_REVISION,
  CLIENT_ADDRESS,
  SOURCE_RANGES,
  CORS,
  AUTHENTICATION,
  AUTHORIZATION,
  TOKEN_GUARD,
  RATE_LIMIT,
  RESPONSE_REWRITE,
  RESPONSE_HEADERS,
  COMPRESS,
  GRPC_WEB,
  STICKY_REVISION,
  FORGED_TRAILERS,
  UNFORWARDED_UPLOADS,
  LOCAL_REPLIES,
] as const;
