// A large `allow` is sent once for each virtual host, and parsed once by each worker.
import '../../harness/counted-parses.ts';
import test from 'ava';
import { startBackend } from '../../harness/backend.ts';
import { parsesOf } from '../../harness/counted-parses.ts';
import { eventually, sharedScenarios, startGateway } from '../../harness/gateway.ts';
import { admitted, evenSplit, fanOut, largestAllow, times } from '../../harness/largest-tenants.ts';
import { route, service, servicePolicy, withPolicy } from '../../harness/objects.ts';
import { underLoad } from '../../harness/pods.ts';
import { startProvider } from '../../harness/provider.ts';

const APPS = 'http://apps.example.com';

const scenario = sharedScenarios(test, async (file, shards) => {
  const [app, provider] = await Promise.all([startBackend(file, 'app'), startProvider(file)]);
  const base = {
    'route-shards': shards,
    'shared-hosts': 'apps.example.com',
    'identity-providers': JSON.stringify([provider.entry('corp')]),
  };
  const revisions = ['shop', 'bank'].flatMap((space) => times(10, (index) => service(`${space}/rev${index}`, app)));
  const objects = [...revisions, service('next/web', app), route('next/app', 'web')];
  const gateway = await startGateway(file, { base, objects });
  await eventually('the provider', () => gateway.reconciler.config.providers.length > 0);
  const as = async (name) => ({ headers: await provider.bearer({ groups: [admitted(name)] }) });
  return { gateway, as };
});

const policy = (id, allow, more = {}) => servicePolicy(id, { authentication: { provider: 'corp', allow }, ...more });

/** How often a text occurs in all route tables. */
function copiesOf(text, { reconciler: { translator } }) {
  const tables = translator.resources
    .names('routes')
    .flatMap((name) => translator.resources.get('routes', name).pieces);
  return Buffer.concat(tables).toString('latin1').split(text).length - 1;
}

scenario('ten sticky revisions and a Dispatcher of 20 rules do not multiply the largest allow', async (t, shared) => {
  const { gateway, as } = shared;
  await underLoad(
    t,
    () => gateway.send(`${APPS}/next/app/`),
    async () => {
      await gateway.apply(
        policy('shop/staff', largestAllow('staff', { all: true }), { stickyRevision: true }),
        route('shop/cart', evenSplit(10), { labels: withPolicy('staff') }),
        fanOut('shop/site', 'cart', 20),
      );
      await gateway.ready('shop/cart', 'shop/site.shop.test');
    },
  );
  const ways = [
    'http://cart.shop.example.com/',
    `${APPS}/shop/cart/`,
    `${APPS}/.well-known/openid-configuration/shop/cart`,
    'http://site.shop.test/p19/',
  ];
  for (const url of ways) {
    t.deepEqual(
      [await gateway.reach(url, await as('staff')), await gateway.reach(url, await as('other'))],
      ['app', 403],
    );
  }
  t.is(copiesOf(admitted('staff'), gateway), 3);
});

scenario(
  'a request never meets a missing allow while its policy changes, from outside or from a pod',
  async (t, shared) => {
    const { gateway, as } = shared;
    const edition = (name) =>
      policy('shop/edited', [...largestAllow(name).slice(-2), ...largestAllow('always').slice(-2)], {
        clusterLocal: true,
      });
    await gateway.apply(edition('first'), route('shop/wiki', 'rev0', { labels: withPolicy('edited') }));
    const always = await as('always');
    const ways = [
      (options) => gateway.send(`${APPS}/shop/wiki/`, options),
      (options) => gateway.sendLocal('http://wiki.shop.svc/', options),
      (options) => gateway.sendLocal(`${APPS}/shop/wiki/`, options),
    ];
    let sent = 0;
    await underLoad(
      t,
      () => ways[sent++ % ways.length](always),
      async () => {
        for (const [before, name] of [
          ['first', 'second'],
          ['second', 'third'],
          ['third', 'first'],
        ]) {
          await gateway.apply(edition(name));
          for (const way of ways)
            t.deepEqual([(await way(await as(name))).status, (await way(await as(before))).status], [200, 403]);
        }
      },
    );
  },
);

scenario('with 3 MiB of policies in use, none is parsed a second time', async (t, { gateway, as }) => {
  const names = times(12, (index) => `team${index}`);
  await gateway.apply(
    names.flatMap((name) => [
      policy(`bank/${name}`, largestAllow(name)),
      route(`bank/${name}`, 'rev0', { labels: withPolicy(name) }),
    ]),
  );
  const parsesOfRound = async () => {
    const before = await parsesOf(gateway);
    for (const name of names) t.is(await gateway.reach(`${APPS}/bank/${name}/`, await as(name)), 'app');
    return (await parsesOf(gateway)) - before;
  };
  t.true((await parsesOfRound()) >= names.length);
  t.deepEqual([await parsesOfRound(), await parsesOfRound()], [0, 0]);
});
