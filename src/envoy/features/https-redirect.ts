// A client repeats a POST as a GET after a 301, but not after a 308. Knative's conformance suite asks for 301 on a GET.
// A route has only one status, so the gateway changes its own answer, which spares each rule a further route.
import { ComparisonFilter_Op } from '../../generated/envoy/config/accesslog/v3/accesslog_pb.js';
import { ExpressionFilterSchema } from '../../generated/envoy/extensions/access_loggers/filters/cel/v3/cel_pb.js';
import { plugin } from '../wire.ts';
import type { Feature } from './feature.ts';

const IS_301 = {
  filterSpecifier: {
    case: 'statusCodeFilter',
    value: { comparison: { op: ComparisonFilter_Op.EQ, value: { defaultValue: 301, runtimeKey: 'portico.unused' } } },
  },
} as const;

/** An authorization server's refusal counts as the gateway's own answer too, but has other details. */
const FROM_A_ROUTE_FOR_ANOTHER_METHOD = {
  filterSpecifier: {
    case: 'extensionFilter',
    value: plugin('envoy.access_loggers.extension_filters.cel', ExpressionFilterSchema, {
      expression: "response.code_details == 'direct_response' && !(request.method in ['GET', 'HEAD'])",
    }),
  },
} as const;

export const HTTPS_REDIRECT: Feature = {
  manager(_settings, side) {
    if (side === 'local') return {};
    const filters = [IS_301, FROM_A_ROUTE_FOR_ANOTHER_METHOD];
    const filter = { filterSpecifier: { case: 'andFilter', value: { filters } } } as const;
    return { localReplyConfig: { mappers: [{ filter, statusCode: 308 }] } };
  },
};
