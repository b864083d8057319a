// An input that is deleted, late or unknown opens nothing, and destroys nothing that was saved.
import test from 'ava';
import { PASS, startAuthorizer } from '../../harness/authorizer.ts';
import { eventually, startGateway, testServices } from '../../harness/gateway.ts';
import {
  configMap,
  directDomainMapping,
  domainMapping,
  namespace,
  route,
  service,
  settings,
} from '../../harness/objects.ts';
import { CART_HOST, CART_MOUNT, startShop } from '../../harness/shop.ts';

const SAVED = 'portico-last-good-settings';
const PUBLIC = { public: 'true' };

async function protectedShop(t, more = {}, options = {}) {
  const authorizer = await startAuthorizer(t, 'http');
  const gateway = await startShop(t, { ...authorizer.settings, ...more }, options);
  await eventually('the settings to be saved', () => gateway.stored('ConfigMap', SAVED));
  return { gateway, ...authorizer };
}

test('deleting config-portico leaves its settings in force and saved, also after a restart', async (t) => {
  const { gateway } = await protectedShop(t);
  const { data } = gateway.stored('ConfigMap', SAVED);
  const answers = async () => [await gateway.reach(`${CART_MOUNT}/`), await gateway.reach(`${CART_MOUNT}/`, PASS)];
  await gateway.remove(settings({}));
  t.deepEqual(await answers(), [401, 'cart-1']);
  t.regex((await gateway.event('InvalidSettings')).message, /^config-portico does not exist; .* stay in force/);
  await gateway.skip(120_000);
  await gateway.restartController();
  await gateway.restartEnvoy();
  t.deepEqual(await answers(), [401, 'cart-1']);
  t.deepEqual(gateway.stored('ConfigMap', SAVED).data, data);

  await gateway.skip(120_000);
  await gateway.remove(configMap(SAVED, {}));
  t.deepEqual((await eventually('a new copy', () => gateway.stored('ConfigMap', SAVED))).data, data);
  t.deepEqual(await answers(), [401, 'cart-1']);
});

test('turning authorization off on purpose works, and raises an Event', async (t) => {
  const { gateway } = await protectedShop(t);
  await gateway.apply(settings({}));
  t.regex(
    (await gateway.event('AuthorizationOff')).message,
    /^extauthz-host was 127\.0\.0\.1:\d+ and is no longer set/,
  );
  t.is(await gateway.reach(CART_HOST), 'cart-1');
});

test('invalid settings that ask for authorization close every Service, if none were ever saved', async (t) => {
  const authorizer = await startAuthorizer(t, 'http');
  const objects = [...(await testServices(t, ['shop/cart-1'])), route('shop/cart', 'cart-1')];
  const gateway = await startGateway(t, { base: { ...authorizer.settings, 'route-shards': 'many' }, objects });
  t.is(await gateway.reach(CART_HOST), 503);
  t.like(await gateway.until('shop/cart', 'False'), { reason: 'InvalidSettings' });
  await gateway.configure({ 'route-shards': '0' });
  await gateway.ready('shop/cart');
  t.deepEqual([await gateway.reach(CART_HOST), await gateway.reach(CART_HOST, PASS)], [401, 'shop/cart-1']);
});

test('a Namespace that has not been seen is exempt from nothing', async (t) => {
  const { gateway } = await protectedShop(t, { 'extauthz-exempt-namespace-selector': 'tier!=secure' });
  t.is(await gateway.reach(CART_HOST), 401);
  await gateway.apply(namespace('shop'));
  t.is(await gateway.reach(CART_HOST), 'cart-1');
  await gateway.remove(namespace('shop'));
  t.is(await gateway.reach(CART_HOST), 401);
});

test('a Namespace that has not been seen gets no mount, nor the host that a mount would take away', async (t) => {
  const selector = '{matchExpressions: [{key: tier, operator: NotIn, values: [secure]}]}';
  const base = {
    'shared-hosts': `[{host: apps.example.com, namespace-selector: ${selector}}]`,
    'per-service-hosts': 'drop',
  };
  const objects = [...(await testServices(t, ['shop/cart-1'])), route('shop/cart', 'cart-1')];
  const gateway = await startGateway(t, { base, objects });
  const answers = async () => [await gateway.reach(`${CART_MOUNT}/`), await gateway.reach(CART_HOST)];
  t.deepEqual(await answers(), [404, 404]);
  await gateway.until('shop/cart', 'Unknown', /Namespace "shop" are not known yet/);
  await gateway.apply(namespace('shop'));
  t.deepEqual(await answers(), ['shop/cart-1', 404]);
  await gateway.apply(namespace('shop', { tier: 'secure' }));
  t.deepEqual(await answers(), [404, 'shop/cart-1']);
});

test('deleting config-domain does not mount the Services of a domain that was left out', async (t) => {
  const domains = configMap('config-domain', { 'example.com': '', 'internal.example.com': '' });
  const gateway = await startShop(
    t,
    { 'shared-hosts': '[{host: apps.example.com, domains: [example.com]}]' },
    { objects: [domains, route('shop/admin', 'cart-1', { domain: 'internal.example.com' })] },
  );
  await gateway.remove(domains);
  t.is(await gateway.reach('http://apps.example.com/shop/admin/'), 404);
  t.is(await gateway.reach(`${CART_MOUNT}/`), 'cart-1');
});

const SHAPES = {
  'through a placeholder': (labels) => domainMapping('shop/cart.test', 'cart', { labels }),
  'that names revisions': (labels) => directDomainMapping('shop/cart.test', 'cart-1', { labels }),
};

for (const [shape, mapping] of Object.entries(SHAPES)) {
  test(`a DomainMapping ${shape} is authorized as its target, whatever its own labels`, async (t) => {
    const { gateway, checks } = await protectedShop(t, { 'extauthz-exempt-service-selector': 'public=true' });
    await gateway.apply(mapping({ ...PUBLIC, 'serving.knative.dev/service': 'other' }));
    t.is(await gateway.reach('http://cart.test/'), 401);
    t.is(checks.at(-1).headers['x-portico-service'], 'cart');

    await gateway.apply(route('shop/cart', 'cart-1', { labels: PUBLIC }), mapping({}));
    t.is(await gateway.reach('http://cart.test/'), 'cart-1');

    await gateway.remove(route('shop/cart', 'cart-1'));
    await gateway.apply(mapping(PUBLIC));
    t.is(await gateway.reach('http://cart.test/'), 401);
  });
}

test('a DomainMapping that names revisions is exempt only if every Route to them is, also in a rollout', async (t) => {
  const exempt = { 'extauthz-exempt-service-selector': 'tier!=secure' };
  const { gateway } = await protectedShop(t, exempt);
  const secure = route('shop/vault', 'cart-1', { labels: { tier: 'secure' } });
  await gateway.apply(directDomainMapping('shop/cart.test', 'cart-1'), secure);
  t.is(await gateway.reach('http://cart.test/'), 401);
  await gateway.remove(secure);
  t.is(await gateway.reach('http://cart.test/'), 'cart-1');

  await gateway.apply(service('shop/cart-2', gateway.backend), route('shop/cart', 'cart-2'));
  t.is(await gateway.reach('http://cart.test/'), 401, 'nothing says whose revision cart-1 is');
  const [revision] = service('shop/cart-1', gateway.backend);
  revision.metadata.labels = { 'serving.knative.dev/service': 'cart' };
  await gateway.apply(revision);
  t.is(await gateway.reach('http://cart.test/'), 'cart-1');
});

test('removing the enforced policies and require-policy raises an Event for each', async (t) => {
  const base = {
    'require-policy': '{}',
    'enforced-policies': '- {namespace-selector: tier=secure, spec: {sourceRanges: [10.0.0.0/8]}}',
  };
  const gateway = await startGateway(t, { base });
  await eventually('the settings to be saved', () => gateway.stored('ConfigMap', SAVED));
  await gateway.apply(settings({}));
  await gateway.event('PoliciesOff');
  t.deepEqual(
    gateway.events.filter(({ reason }) => reason === 'PoliciesOff').map(({ message }) => message.split(',')[0]),
    ['enforced-policies is no longer set', 'require-policy is no longer set'],
  );
});
