import { responseHeadersOf } from '../../model/response-headers.ts';
import { literal } from '../headers.ts';
import type { Feature } from './feature.ts';

/** Envoy applies a route's headers to its own answers on that route too, and before any filter sees the response. */
export const RESPONSE_HEADERS: Feature = {
  reshaping: {
    field: 'responseHeaders',
    routes(route, rule) {
      const { set, remove } = responseHeadersOf(rule);
      const responseHeadersToAdd = set.map(([name, value]) => literal(name, value));
      return [{ ...route, responseHeadersToAdd, responseHeadersToRemove: [...remove] }];
    },
  },
};
