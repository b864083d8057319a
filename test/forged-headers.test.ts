import test from 'ava';
import { PASS, startAuthorizer } from './support/authorizer.ts';
import { eventually } from './support/gateway.ts';
import { CART_HOST, CART_MOUNT, startShop } from './support/shop.ts';

/** Only the gateway may send these. */
const PRIVATE = [
  'x-envoy-original-path',
  'x-envoy-original-host',
  'x-envoy-original-url',
  'x-envoy-external-address',
  'x-envoy-downstream-service-node',
  'x-portico-service',
  'x-portico-namespace',
  'x-portico-shard',
];
/** A client or a proxy may send these, and the gateway or Knative then replaces, extends or checks them. */
const MANAGED = [
  ...['for', 'host', 'port', 'prefix', 'proto', 'client-cert'].map((word) => `x-forwarded-${word}`),
  ...['namespace', 'revision', 'tag', 'default-route'].map((word) => `knative-serving-${word}`),
  'x-request-id',
  'k-network-hash',
  'k-network-probe',
  'k-original-host',
];
const ORDINARY = ['api_key', 'x_api_key', 'x_forwarded_ssl', 'x_request_ids', 'x_envoyage', 'x-forwarded-user', 'a.b'];

/** Every way to write the name that some server reads as the same. */
function spellings(name) {
  const [first, ...others] = name.split('-');
  if (others.length === 0) return [first];
  return spellings(others.join('-')).flatMap((rest) => ['-', '_', '.'].map((separator) => first + separator + rest));
}

test('forged headers and their twins reach neither the log, the authorization server nor the application', async (t) => {
  const forged = [...PRIVATE.flatMap(spellings), ...MANAGED.flatMap((name) => spellings(name).slice(1))];
  const { checks, settings } = await startAuthorizer(t, 'grpc');
  const gateway = await startShop(t);
  const namesWith = (value, headers) => Object.keys(headers).filter((name) => headers[name].includes(value));

  for (const authorization of [{}, settings]) {
    await gateway.configure(authorization);
    for (const url of [`${CART_HOST}/real`, `${CART_MOUNT}/real`]) {
      for (let from = 0; from < forged.length; from += 80) {
        const headers = Object.fromEntries([
          ...forged.slice(from, from + 80).map((name) => [name.toUpperCase(), '/forged']),
          ...ORDINARY.map((name) => [name, 'ordinary']),
        ]);
        const { json } = await gateway.send(url, { headers: { ...headers, ...PASS.headers } });
        t.deepEqual(namesWith('forged', json.headers), []);
        t.deepEqual(namesWith('ordinary', json.headers), ORDINARY);
      }
    }
  }
  t.true(checks.length > 0);
  t.deepEqual(
    checks.flatMap(({ headers }) => namesWith('forged', headers)),
    [],
  );
  await eventually('the log', () => gateway.accessLog.includes('/shop/cart/real'));
  t.notRegex(gateway.accessLog, /forged/);
});
