// Envoy's gRPC-Web filter has no settings for a route, so it would act wherever it is in the filter chain. It is wrapped
// in a matcher that skips it, and a route replaces that matcher with one that skips nothing.

import { extension, pack } from '../../envoy/wire.ts';
import {
  ExtensionWithMatcherPerRouteSchema,
  ExtensionWithMatcherSchema,
} from '../../generated/envoy/extensions/common/matching/v3/extension_matcher_pb.js';
import { SkipFilterSchema } from '../../generated/envoy/extensions/filters/common/matcher/action/v3/skip_action_pb.js';
import { GrpcWebSchema } from '../../generated/envoy/extensions/filters/http/grpc_web/v3/grpc_web_pb.js';
import { firstOf } from '../../model/policy.ts';
import type { Feature } from '../feature.ts';

const FILTER = 'portico.grpc_web';

const SKIPPED_BY_DEFAULT = extension(FILTER, ExtensionWithMatcherSchema, {
  extensionConfig: extension('grpc_web', GrpcWebSchema, {}),
  xdsMatcher: { onNoMatch: { onMatch: { case: 'action', value: extension('skip', SkipFilterSchema, {}) } } },
});

const NEVER_SKIP = { [FILTER]: pack(ExtensionWithMatcherPerRouteSchema, { xdsMatcher: {} }) };

export const GRPC_WEB: Feature = {
  discoveredFilters: () => [{ ...SKIPPED_BY_DEFAULT, disabled: true }],
  policyFilters: [FILTER],
  route: (rule, kind) => (kind === 'forward' && firstOf(rule, 'grpcWeb') ? NEVER_SKIP : undefined),
};
