import { expectCondition } from './conditions.ts';
import { eventually } from './wait.ts';

// Tests of address ranges send from two loopback addresses, which Linux has without any set-up.
export const OFFICE_RANGE = '127.0.7.0/24';
export const OFFICE_ONLY = { sourceRanges: [OFFICE_RANGE] };
/** Options for `send`. A request without them comes from 127.0.0.1. */
export const FROM_OFFICE = { localAddress: '127.0.7.7' };

/** A spec with every field that a policy has. */
export const EVERY_FIELD = {
  authentication: {
    provider: 'corp',
    audiences: ['cart'],
    allow: [{ claim: 'groups', values: ['shop-staff'] }],
    publicPaths: ['/healthz'],
  },
  sourceRanges: ['10.0.0.0/8'],
  rateLimit: { requests: 100, per: '1m', by: 'client' },
  cors: {
    allowOrigins: ['https://shop.example'],
    allowMethods: ['GET'],
    allowHeaders: ['x-basket'],
    exposeHeaders: ['x-total'],
    allowCredentials: true,
    maxAge: '10m',
  },
  responseHeaders: { set: { 'Strict-Transport-Security': 'max-age=31536000' }, remove: ['X-Powered-By'] },
  compress: true,
  grpcWeb: true,
  stickyRevision: true,
  clusterLocal: true,
};

/** Waits for a policy of a `startGateway` to have this Ready status and count of Services. It resolves to the status. */
export function untilPolicy({ api }, id, wanted, services, message?) {
  return eventually(`ServicePolicy ${id} to be Ready=${wanted}`, () => {
    const policy = api.get(`ServicePolicy.portico.knative.dev ${id}`);
    expectCondition(policy, wanted, message);
    if (policy.status.services === services) return policy.status;
    throw new Error(JSON.stringify(policy.status));
  });
}
