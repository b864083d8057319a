// Envoy's gRPC-Web filter has no settings for a route, so it would act wherever it is in the filter chain. It is
// wrapped in a matcher that skips it, and a route replaces that matcher with one that skips nothing.

import { METADATA } from '../../envoy/headers.ts';
import { luaFilter, luaModule, runScript } from '../../envoy/lua/builder.ts';
import { action } from '../../envoy/matcher.ts';
import { extension, pack } from '../../envoy/wire.ts';
import {
  ExtensionWithMatcherPerRouteSchema,
  ExtensionWithMatcherSchema,
} from '../../generated/envoy/extensions/common/matching/v3/extension_matcher_pb.js';
import { SkipFilterSchema } from '../../generated/envoy/extensions/filters/common/matcher/action/v3/skip_action_pb.js';
import { GrpcWebSchema } from '../../generated/envoy/extensions/filters/http/grpc_web/v3/grpc_web_pb.js';
import { firstOf } from '../../model/policy.ts';
import { fixedFilter } from '../feature.ts';
import { type PolicyField, switchField } from '../policy-field.ts';

const SKIPPED_BY_DEFAULT = extension('portico.grpc_web', ExtensionWithMatcherSchema, {
  extensionConfig: extension('grpc_web', GrpcWebSchema, {}),
  xdsMatcher: { onNoMatch: action(extension('skip', SkipFilterSchema, {})) },
});

const NEVER_SKIP = pack(ExtensionWithMatcherPerRouteSchema, { xdsMatcher: {} });

const TEXT_RESPONSES = luaModule(new URL('text-responses.lua', import.meta.url), { METADATA });
const SCRIPT_NAME = 'policy';
const RUN_SCRIPT = runScript(SCRIPT_NAME);

export const GRPC_WEB: PolicyField<'grpcWeb', boolean> = {
  ...switchField('grpcWeb', {
    description: 'Whether the gateway translates gRPC-Web into gRPC. The default is false.',
    whenOn: 'gRPC-Web is translated into gRPC',
  }),
  filters: [
    fixedFilter(luaFilter('portico.grpc_web_text', TEXT_RESPONSES, { scriptName: SCRIPT_NAME }), {
      scope: 'policy',
      route: (rule) => (firstOf(rule, 'grpcWeb') ? RUN_SCRIPT : undefined),
    }),
    fixedFilter(SKIPPED_BY_DEFAULT, {
      scope: 'policy',
      route: (rule) => (firstOf(rule, 'grpcWeb') ? NEVER_SKIP : undefined),
    }),
  ],
};
