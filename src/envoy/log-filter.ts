// Envoy's filters on a finished exchange, which choose what an access logger sees and which local reply applies.
import type { MessageInitShape } from '@bufbuild/protobuf';
import type { AccessLogFilterSchema } from '../generated/envoy/config/accesslog/v3/accesslog_pb.js';
import { ExpressionFilterSchema } from '../generated/envoy/extensions/access_loggers/filters/cel/v3/cel_pb.js';
import { headerContains } from './http.ts';
import { plugin } from './wire.ts';

export type LogFilter = MessageInitShape<typeof AccessLogFilterSchema>;

export function allOf(...filters: LogFilter[]): LogFilter {
  return { filterSpecifier: { case: 'andFilter', value: { filters } } };
}

export function anyOf(...filters: LogFilter[]): LogFilter {
  return { filterSpecifier: { case: 'orFilter', value: { filters } } };
}

/** Selects the exchanges for which a CEL expression is true. */
export function where(expression: string): LogFilter {
  return { filterSpecifier: { case: 'extensionFilter', value: plugin('cel', ExpressionFilterSchema, { expression }) } };
}

export function requestHas(name: string, text: string, { invertMatch = false } = {}): LogFilter {
  const header = { ...headerContains(name, text), invertMatch, treatMissingHeaderAsEmpty: invertMatch };
  return { filterSpecifier: { case: 'headerFilter', value: { header } } };
}
