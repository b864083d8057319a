import { ExpressionFilterSchema } from '../../generated/envoy/extensions/access_loggers/filters/cel/v3/cel_pb.js';
import { plugin } from '../wire.ts';

/** Selects those of the gateway's own answers for which a CEL expression is true. */
export function replyIs(expression: string) {
  const value = plugin('cel', ExpressionFilterSchema, { expression });
  return { filterSpecifier: { case: 'extensionFilter', value } } as const;
}
