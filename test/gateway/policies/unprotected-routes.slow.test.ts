import { createServer } from 'node:http';
import test from 'ava';
import { pino } from 'pino';
import { Inspection } from '../../../src/diagnostics/inspection.ts';
import { debugServer } from '../../../src/diagnostics/server.ts';
import { startAuthorizer } from '../../harness/authorizer.ts';
import { serve } from '../../harness/backend.ts';
import { netPortico } from '../../harness/command.ts';
import { LAYOUTS } from '../../harness/gateway.ts';
import { startGuardedGateway } from '../../harness/guarded-gateway.ts';
import { domainMapping, kingress, path, route, rule, servicePolicy, withPolicy } from '../../harness/objects.ts';
import { startProvider } from '../../harness/provider.ts';

const under = (id, spec) => [servicePolicy(id, spec), route(id, 'app', { labels: withPolicy(id.split('/')[1]) })];
const tokens = (...publicPaths) => ({
  authentication: { provider: 'corp', allow: [{ claim: 'sub', values: ['a'] }], publicPaths },
});
const ask = ({ port }, ...args) => netPortico(['routes', '--dev', '--debug-port', `${port}`, '--unprotected', ...args]);

const OBJECTS = [
  route('shop/forgotten', 'app'),
  under('shop/shaped', { compress: true }),
  under('shop/meant', { public: true }),
  under('shop/office', { sourceRanges: ['10.0.0.0/8'] }),
  under('shop/staff', tokens()),
  under('shop/health', tokens('/healthz')),
  under('shop/both', { ...tokens('/healthz'), sourceRanges: ['10.0.0.0/8'] }),
  under('bank/vault', tokens('/docs/intro', '/healthz')),
  route('shop/closed', 'app', { labels: withPolicy('absent') }),
  domainMapping('shop/shop.corp.test', 'forgotten'),
  kingress('shop/acme', rule('acme.test', path('app', { path: '/.well-known/acme-challenge/a' }))),
];

for (const [layout, shards] of Object.entries(LAYOUTS)) {
  test(`${layout}: routes --unprotected lists what an outsider reaches without any check`, async (t) => {
    const providers = [(await startProvider(t)).entry('corp')];
    const gateway = await startGuardedGateway({ shards, providers, enforced: [tokens('/docs')], objects: OBJECTS });
    t.teardown(gateway.stop);
    const settings = { ...gateway.settings, 'private-domains': 'corp.test' };
    await gateway.configure(settings);
    const { reconciler } = gateway;
    const log = pino({ level: 'silent' });
    const replica = await serve(t, debugServer({ reconciler, replica: 'test', log, isReady: () => true }));

    const { routes } = (await ask(replica, '-o', 'json')).json;
    t.deepEqual(
      routes
        .filter(({ mount }) => !mount)
        .map(({ host, exposure, publicPaths = [] }) => [host, exposure, ...publicPaths]),
      [
        ['forgotten.shop.example.com', 'open'],
        ['health.shop.example.com', 'public-paths', '/healthz'],
        ['meant.shop.example.com', 'declared-public'],
        ['shaped.shop.example.com', 'open'],
        ['shop.corp.test', 'private-host'],
        ['vault.bank.example.com', 'public-paths', '/docs/intro'],
      ],
    );
    const { stdout } = await ask(replica, '-n', 'shop');
    t.regex(stdout, /^URL +LISTENER +KINGRESS +STATE +OPEN TO +POLICIES/);
    t.regex(stdout, /\/shop\/health\/ +external +shop\/health +\w+ +only on \/healthz +shop\/health/);

    const isJudged = ({ visibility, host }) => visibility === 'ExternalIP' && host !== 'acme.test';
    for (const { host, path, exposure, publicPaths = [], ...route } of new Inspection(reconciler)
      .routes()
      .filter(isJudged)) {
      const reach = (rest) => gateway.reach(`http://${host}${path}${rest}`, {}, route.private && gateway.private);
      t.is((await reach('')) === 'app', !['none', 'public-paths'].includes(exposure), host + path);
      for (const each of publicPaths) t.is(await reach(each.slice(1)), 'app', host + path + each);
    }

    const authorizer = await startAuthorizer(t, 'http');
    await gateway.configure({
      ...settings,
      ...authorizer.settings,
      'extauthz-exempt-namespace-selector': 'tier=internal',
    });
    const exempt = new Inspection(reconciler).routes().filter(({ exposure }) => exposure !== 'none');
    t.deepEqual([...new Set(exempt.map(({ service }) => service))], ['bank/vault']);
  });
}

test('routes --unprotected does not vouch for the routes of a controller that cannot tell', async (t) => {
  const where = { url: 'http://a.test/', host: 'a.test', path: '/', headers: {}, visibility: 'ExternalIP' };
  const routes = [{ ...where, owner: 'shop/a', field: 'spec', state: 'ready', splits: [] }];
  const replica = await serve(
    t,
    createServer((_request, response) => response.end(JSON.stringify({ routes }))),
  );
  const { code, stdout, stderr } = await ask(replica, '-o', 'json');
  t.deepEqual([code, stdout], [2, '']);
  t.regex(stderr, /0\.2\.0 answered, which cannot tell what is unprotected/);
});
