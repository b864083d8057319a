// Envoy's gRPC-Web filter has no settings for a route, so it would act wherever it is in the filter chain. It is
// wrapped in a matcher that skips it, and a route replaces that matcher with one that skips nothing.

import { action } from '../envoy/matcher.ts';
import { extension, pack } from '../envoy/wire.ts';
import {
  ExtensionWithMatcherPerRouteSchema,
  ExtensionWithMatcherSchema,
} from '../generated/envoy/extensions/common/matching/v3/extension_matcher_pb.js';
import { SkipFilterSchema } from '../generated/envoy/extensions/filters/common/matcher/action/v3/skip_action_pb.js';
import { GrpcWebSchema } from '../generated/envoy/extensions/filters/http/grpc_web/v3/grpc_web_pb.js';
import { firstOf } from '../model/policy.ts';
import { fixedFilter } from './feature.ts';
import { type PolicyField, switchField } from './policy-field.ts';

const SKIPPED_BY_DEFAULT = extension('portico.grpc_web', ExtensionWithMatcherSchema, {
  extensionConfig: extension('grpc_web', GrpcWebSchema, {}),
  xdsMatcher: { onNoMatch: action(extension('skip', SkipFilterSchema, {})) },
});

const NEVER_SKIP = pack(ExtensionWithMatcherPerRouteSchema, { xdsMatcher: {} });

export const GRPC_WEB: PolicyField<'grpcWeb', boolean> = {
  ...switchField('grpcWeb', {
    description: 'Whether the gateway translates gRPC-Web into gRPC. The default is false.',
    whenOn: 'gRPC-Web is translated into gRPC',
  }),
  filters: [
    fixedFilter(SKIPPED_BY_DEFAULT, {
      scope: 'policy',
      route: (rule) => (firstOf(rule, 'grpcWeb') ? NEVER_SKIP : undefined),
    }),
  ],
};
