// Whatever a gateway refuses is reported, stays with its cause, and leaves no Service open that is to be closed.
import test from 'ava';
import { DEFAULT_INSTALLATION } from '../../../src/api/names.ts';
import { checkService } from '../../../src/diagnostics/doctor/fleet.ts';
import { mergeStatuses } from '../../../src/diagnostics/fleet.ts';
import { statusSchema } from '../../../src/diagnostics/reports.ts';
import { PASS, startAuthorizer } from '../../harness/authorizer.ts';
import { testAuthority } from '../../harness/certificates.ts';
import { openDebugPort } from '../../harness/debug-port.ts';
import { eventually, LAYOUTS, startGateway, testServices } from '../../harness/gateway.ts';
import { configMap, namespace, route, servicePolicy, withPolicy } from '../../harness/objects.ts';
import { underLoad } from '../../harness/pods.ts';
import { FROM_OFFICE, OFFICE_ONLY } from '../../harness/policies.ts';
import { startProvider } from '../../harness/provider.ts';
import { XdsRelay } from '../../harness/xds-relay.ts';

const [CART, WIKI, NEIGHBOUR] = ['cart.shop', 'wiki.shop', 'app.next'].map((name) => `http://${name}.example.com/`);
const EXEMPT_NEIGHBOUR = { 'extauthz-exempt-namespace-selector': 'exempt' };
const POISONED_LOG = { 'enable-service-access-logging': 'true', 'service-access-log-template': 'POISON' };
/** Every route table names this header, with or without routes. */
const FAULT_OF_EVERY_TABLE = { routes: { 'x-portico-scheme': 'x-portico-schem\n' } };
/** Protobuf refuses a string that is not UTF-8. */
const spoil = (text) => ({ [text]: `\xff${text.slice(1)}` });

async function relayed(t, shards, settings = {}) {
  const relay = new XdsRelay();
  const objects = [
    [namespace('shop'), namespace('next', { exempt: 'true' }), servicePolicy('shop/office', OFFICE_ONLY)],
    ...(await testServices(t, ['shop/blue', 'shop/green', 'next/web'])),
    [route('shop/cart', 'blue'), route('shop/wiki', 'green'), route('next/app', 'web')],
  ];
  const base = { 'route-shards': shards, 'use-remote-address': 'true', ...settings };
  const gateway = await startGateway(t, { base, objects, intercept: relay.intercept(t) });
  await gateway.ready('shop/cart', 'shop/wiki', 'next/app');
  return {
    relay,
    gateway,
    besideNeighbour: (work) => underLoad(t, () => gateway.send(NEIGHBOUR), work),
    answers: (url, expected, options?) =>
      eventually(`${url} to answer ${expected}`, async () => (await gateway.reach(url, options)) === expected),
    announced: (pattern) =>
      eventually(`an Event that says ${pattern}`, () => gateway.events.some(({ message }) => pattern.test(message))),
    /** What `doctor` finds wrong. */
    async findings() {
      const debugPort = await openDebugPort(t, gateway);
      const report = statusSchema.parse((await debugPort.get('/debug/status')).json);
      const all = checkService(mergeStatuses({ answers: [{ report }], failures: [] }), DEFAULT_INSTALLATION);
      return all.flatMap(({ level, message }) => (level === 'ok' ? [] : message)).join('\n');
    },
  };
}

const rolledBack = ({ reconciler }) => reconciler.settings.state.errors.length > 0;

for (const [layout, shards] of Object.entries(LAYOUTS)) {
  test.serial(`${layout}: a gateway that refuses every table closes the Services that gain a protection`, async (t) => {
    const { relay, gateway, besideNeighbour, answers, announced, findings } = await relayed(t, shards);
    await besideNeighbour(async () => {
      relay.damage = FAULT_OF_EVERY_TABLE;
      gateway.api.apply(route('shop/cart', 'blue', { labels: withPolicy('office') }));
      await answers(CART, 503);
      await announced(/a gateway refused the resource "routes\/.+": ./);
      t.regex(await findings(), /refused ".+" of its routes/);
      t.is(await gateway.reach(WIKI), 'shop/green');
      gateway.api.apply(route('shop/wiki', 'green', { labels: withPolicy('absent') }));
      await answers(WIKI, 503);

      relay.damage = {};
      await gateway.apply(
        route('shop/wiki', 'green'),
        servicePolicy('shop/office', { ...OFFICE_ONLY, compress: true }),
      );
      await answers(CART, 'shop/blue', FROM_OFFICE);
      await answers(WIKI, 'shop/green');
      t.is(await gateway.reach(CART), 403);
    });
  });

  test.serial(`${layout}: so does one whose table is older than the controller`, async (t) => {
    const { relay, gateway, besideNeighbour, answers } = await relayed(t, shards);
    await besideNeighbour(async () => {
      gateway.cutOffXds();
      relay.damage = FAULT_OF_EVERY_TABLE;
      gateway.api.apply(route('shop/cart', 'blue', { labels: withPolicy('office') }));
      gateway.api.apply(route('shop/wiki', 'green', { labels: withPolicy('absent') }));
      await gateway.restartController();
      await Promise.all([answers(CART, 503), answers(WIKI, 503)]);
    });
  });

  test.serial(`${layout}: a refused first authorization server closes the Services that it was for`, async (t) => {
    const { relay, gateway, besideNeighbour, answers, findings } = await relayed(t, shards);
    const { settings } = await startAuthorizer(t, 'http');
    relay.damage = { clusters: spoil(settings['extauthz-host'].split(':')[0]) };
    await besideNeighbour(async () => {
      await gateway.configure({ ...settings, ...EXEMPT_NEIGHBOUR });
      t.like(await gateway.until('shop/cart', 'False', /a gateway has refused it/), { reason: 'InvalidSettings' });
      await answers(CART, 503);
      t.regex(await findings(), /a gateway refused these settings/);
    });
    await gateway.restartEnvoy();
    t.deepEqual([await gateway.reach(CART), await gateway.reach(NEIGHBOUR)], [503, 'next/web']);

    relay.damage = {};
    await gateway.configure({ ...settings, ...EXEMPT_NEIGHBOUR, 'extauthz-timeout': '19s' });
    await answers(CART, 'shop/blue', PASS);
    t.is(await gateway.reach(CART), 401);
  });
}

test.serial('so does a refused authorization filter, or a listener that is refused for another setting', async (t) => {
  const { relay, gateway, answers } = await relayed(t, '0');
  const { settings } = await startAuthorizer(t, 'http');
  for (const damage of [{ filters: spoil('kourier') }, { listeners: { POISON: '%OISON' } }]) {
    relay.damage = damage;
    await gateway.configure({ ...settings, ...EXEMPT_NEIGHBOUR, ...POISONED_LOG });
    t.like(await gateway.until('shop/cart', 'False', /a gateway has refused it/), { reason: 'InvalidSettings' });
    await Promise.all([answers(CART, 503), answers(NEIGHBOUR, 'next/web')]);
    await gateway.configure({});
    await answers(CART, 'shop/blue');
  }
});

test.serial('so does a listener that is refused when the settings cannot be rolled back', async (t) => {
  const { relay, gateway, besideNeighbour, answers, announced } = await relayed(t, '0');
  const { settings } = await startAuthorizer(t, 'http');
  const both = { 'use-remote-address': 'true', ...settings, ...EXEMPT_NEIGHBOUR, ...POISONED_LOG };
  await besideNeighbour(async () => {
    gateway.cutOffXds();
    relay.damage = { listeners: { POISON: '%OISON' } };
    gateway.api.apply(configMap('config-portico', both));
    await eventually(
      'the copy',
      () => gateway.stored('ConfigMap', 'portico-last-good-settings')?.data['extauthz-host'],
    );
    await gateway.restartController();
    await announced(/a gateway refused the resource "listeners\/external-http"/);
    await answers(CART, 503);
  });
});

test.serial(
  'settings are rolled back for what they put into clusters and tables, and no Service is blamed',
  async (t) => {
    const { relay, gateway, besideNeighbour } = await relayed(t, '0');
    const faults = [
      // In protobuf, a limit of 77 becomes one of 0.
      [{ clusters: { '\x02\x08\x4d': '\x02\x08\x00' } }, { 'max-response-headers-kb': '77' }],
      [{ routes: spoil('spoilt.test') }, { 'shared-hosts': 'spoilt.test' }],
    ];
    await besideNeighbour(async () => {
      for (const [damage, settings] of faults) {
        relay.damage = damage;
        gateway.api.apply(configMap('config-portico', { 'use-remote-address': 'true', ...settings }));
        await eventually('the rollback', () => rolledBack(gateway));
        await gateway.settled();
        relay.damage = {};
        await gateway.configure({});
        await gateway.ready('shop/cart', 'next/app');
      }
    });
  },
);

test.serial('settings are not rolled back for a resource in which they have no part', async (t) => {
  const { relay, gateway, announced } = await relayed(t, '0');
  gateway.cutOffXds();
  gateway.api.apply(configMap('config-portico', { 'use-remote-address': 'true', 'shared-hosts': 'apps.example.com' }));
  relay.damage = { listeners: { '%ROUTE_NAME%': '%ROUTE_NAMX%' } };
  await gateway.restartController();
  const started = gateway.restartEnvoy();
  await announced(/a gateway refused the resource "listeners\/probe"/);
  t.false(rolledBack(gateway));
  relay.damage = {};
  await gateway.restartController();
  await started;
});

test.serial('a refused bundle of CAs is reported, and keeps no gateway from turning ready', async (t) => {
  const { relay, gateway, announced, findings } = await relayed(t, '0');
  const { certificate, issue } = await testAuthority();
  relay.damage = { secrets: { [certificate.trim()]: certificate.trim().replace('\nM', '\n!') } };
  const metadata = { namespace: 'knative-serving', name: 'ca' };
  await gateway.apply({ apiVersion: 'v1', kind: 'Secret', metadata, stringData: { 'ca.crt': certificate } });
  const { settings } = await startAuthorizer(t, 'https', { pair: await issue(['localhost']) });
  await gateway.configure({ ...settings, 'extauthz-ca-secret': 'ca', ...EXEMPT_NEIGHBOUR });
  await announced(/a gateway refused the resource "secrets\/authorization-trust"/);
  t.regex(await findings(), /refused "authorization-trust" of its secrets/);
  await gateway.restartEnvoy();
  t.is(await gateway.reach(NEIGHBOUR), 'next/web');
});

test.serial('a provider whose keys are refused fails alone, also just after a change of settings', async (t) => {
  const [good, bad] = await Promise.all([startProvider(t), startProvider(t)]);
  const providers = { 'identity-providers': JSON.stringify([good.entry('good'), bad.entry('bad')]) };
  const { relay, gateway, besideNeighbour, answers, announced, findings } = await relayed(t, '0', providers);
  await gateway.apply(
    ['good', 'bad'].map((provider) => servicePolicy(`shop/${provider}`, { authentication: { provider } })),
    route('shop/cart', 'blue', { labels: withPolicy('good') }),
    route('shop/wiki', 'green', { labels: withPolicy('bad') }),
  );
  const [withdrawn, ofBad] = [{ headers: await good.bearer() }, { headers: await bad.bearer() }];
  await Promise.all([answers(CART, 'shop/blue', withdrawn), answers(WIKI, 'shop/green', ofBad)]);

  await besideNeighbour(async () => {
    for (const provider of [good, bad]) provider.rotate();
    // Without its closing quote, the key set is no JSON.
    const damage = { [`${bad.key.kid}"`]: `${bad.key.kid} ` };
    relay.damage = { filters: damage, listeners: damage };
    gateway.cutOffXds();
    await gateway.reconciler.providers.askAll();
    await eventually('the record to be written', () => gateway.reconciler.backlog === 0);
    gateway.api.apply(configMap('config-portico', { ...providers, 'shared-hosts': 'apps.example.com' }));
    await gateway.restartController();
    await answers(CART, 'shop/blue', { headers: await good.bearer() });
  });
  t.is(await gateway.reach(CART, withdrawn), 401);
  t.not(await gateway.reach(WIKI, ofBad), 'shop/green');
  await announced(/a gateway refused the provider "bad"/);
  t.regex(await findings(), /a gateway refused the provider "bad"/);
  await gateway.restartEnvoy();
  t.deepEqual(gateway.reconciler.settings.state.errors, []);
  t.is(await gateway.reach('http://apps.example.com/next/app/'), 'next/web');

  bad.rotate();
  await gateway.reconciler.providers.askAll();
  await answers(WIKI, 'shop/green', { headers: await bad.bearer() });
});
