// Envoy's own CORS filter sends no Vary, and lets an application's headers allow an origin that the policy does not.

import type { JsonObject } from '@bufbuild/protobuf';
import { firstOf } from '../../model/policy.ts';
import type { Rule } from '../../model/rule.ts';
import { HELPERS, luaModule } from '../lua/builder.ts';
import { policyScript } from './policy-script.ts';

const SCRIPT = luaModule(new URL('cors.lua', import.meta.url), {}, [HELPERS]);

/** Every gRPC-Web client sends the first of these and reads the second, so a policy need not list them. */
const GRPC_WEB_REQUEST_HEADERS = ['content-type', 'grpc-timeout', 'x-grpc-web', 'x-user-agent'];
const GRPC_WEB_RESPONSE_HEADERS = ['grpc-message', 'grpc-status', 'grpc-status-details-bin'];

/** Routes that redirect answer preflights too, since a browser follows no redirect of a preflight. */
export const CORS = policyScript('portico.cors', SCRIPT, contextOf);

function contextOf(rule: Rule): JsonObject | undefined {
  const cors = firstOf(rule, 'cors');
  if (!cors) return undefined;
  const grpcWeb = firstOf(rule, 'grpcWeb');
  const isWildcard = (origin: string) => origin.includes('*.');
  const wildcards = cors.allowOrigins.filter(isWildcard).map((origin) => {
    const [head = '', tail = ''] = origin.split('*');
    return { head, tail };
  });
  return {
    cors: {
      origins: Object.fromEntries(cors.allowOrigins.filter((each) => !isWildcard(each)).map((each) => [each, true])),
      wildcards,
      methods: headerValue(cors.allowMethods),
      headers: headerValue([...cors.allowHeaders, ...(grpcWeb ? GRPC_WEB_REQUEST_HEADERS : [])]),
      expose: headerValue([...cors.exposeHeaders, ...(grpcWeb ? GRPC_WEB_RESPONSE_HEADERS : [])]),
      credentials: cors.allowCredentials,
      max_age: cors.maxAgeMs === undefined ? '' : String(Math.ceil(cors.maxAgeMs / 1000)),
    },
  };
}

function headerValue(items: readonly string[]): string {
  return items.includes('*') ? '*' : [...new Set(items)].join(', ');
}
