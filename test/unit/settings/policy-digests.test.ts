// During an upgrade one release probes the routes of another by their names, so what a field adds to them is fixed.
import test from 'ava';
import { parseServicePolicy } from '../../../src/settings/policy.ts';
import { routeName } from '../../../src/translator/route-name.ts';
import { servicePolicy } from '../../harness/objects.ts';

const EVERY_FIELD = {
  authentication: {
    provider: 'corp',
    audiences: ['cart'],
    allow: [{ claim: 'groups', values: ['staff'] }],
    publicPaths: ['/healthz'],
  },
  sourceRanges: ['10.0.0.0/8'],
  rateLimit: { requests: 100, per: '1m', by: 'client' },
  cors: { allowOrigins: ['https://shop.example'], allowCredentials: true, maxAge: '10m' },
  responseHeaders: { set: { A: 'b' }, remove: ['X-Powered-By'] },
  compress: true,
  grpcWeb: false,
  stickyRevision: true,
};
const { spec } = parseServicePolicy(servicePolicy('shop/every', EVERY_FIELD));

function nameUnder(fields) {
  const policy = { ...fields, clusterLocal: false, enforced: false, origin: 'ServicePolicy "shop/every"' };
  const rule = {
    owner: 'shop/cart',
    field: 'spec',
    match: { visibility: 'ExternalIP', path: '/', headers: [] },
    action: { type: 'unavailable' },
    service: { namespace: 'shop', name: 'cart', policies: [policy] },
    probeHash: '',
  };
  return routeName(rule, false);
}

test('a route with every field of release 0.2.0 has the name that it had there', (t) => {
  t.is(nameUnder(spec), 'shop/cart/spec#33bbfb063a6b5fd9@');
});

test("a key that a field's value gains does not change the name", (t) => {
  const widened = JSON.parse(JSON.stringify(spec), (_key, value) =>
    value.constructor === Object ? { extra: 1, ...value } : value,
  );
  t.is(widened.sourceRanges[0].extra, 1);
  t.is(nameUnder(widened), nameUnder(spec));
});
