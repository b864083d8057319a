// Authorization's filter gets its configuration by ECDS.
import { Agent } from 'node:http';
import test from 'ava';
import { SECRETS } from '../../../src/envoy/tls.ts';
import { PASS, startAuthorizer } from '../../harness/authorizer.ts';
import { openWebSocket, steadyLoad } from '../../harness/client.ts';
import { openDebugPort } from '../../harness/debug-port.ts';
import { eventually, LAYOUTS } from '../../harness/gateway.ts';
import { site, startTlsGateway } from '../../harness/tls-gateway.ts';
import { XdsRelay } from '../../harness/xds-relay.ts';

const FILTER = 'envoy.filters.http.ext_authz';
const WEB = 'http://web.test/';
/** Protobuf refuses a string that is not UTF-8. */
const SPOIL_FILTER = { filters: { kourier: '\xffourier' } };

async function relayed(t, base = {}, options = {}) {
  const relay = new XdsRelay();
  const objects = [site('shop/web', 'web.test')];
  const gateway = await startTlsGateway(t, { base, objects, intercept: relay.intercept(t), ...options });
  const responses = () => [...relay.streams].at(-1).responses;
  return {
    relay,
    gateway,
    responses,
    verdicts: async (options = {}) => [
      await gateway.reach(WEB, options),
      await gateway.reach(WEB, { ...options, ...PASS }),
    ],
    /** The types of the responses that a change of settings brings, without repeats in a row. */
    async sentFor(settings) {
      const before = responses().length;
      await gateway.configure(settings);
      const types = responses().map(({ type }) => type);
      return types.slice(before).filter((type, index, all) => type !== all[index - 1]);
    },
  };
}

function oneConnection(t) {
  const agent = new Agent({ keepAlive: true, maxSockets: 1 });
  t.teardown(() => agent.destroy());
  return { agent };
}

for (const [layout, shards] of Object.entries(LAYOUTS)) {
  test.serial(
    `${layout}: new settings reach every TLS chain, close no WebSocket, and misjudge no request`,
    async (t) => {
      const [grpc, http] = [await startAuthorizer(t, 'grpc'), await startAuthorizer(t, 'http')];
      const { gateway, sentFor } = await relayed(t, { ...grpc.settings, 'route-shards': shards });
      const hosts = Array.from({ length: 12 }, (_, index) => `site${index}.test`);
      const secure = async (host) => [await gateway.secret(`shop/${host}`, host), site(`shop/${host}`, host, host)];
      await gateway.apply(await Promise.all(hosts.map(secure)));
      const trusting = { ca: gateway.ca };
      const sockets = [
        await openWebSocket(t, gateway.external, 'ws://web.test/', PASS),
        await openWebSocket(t, gateway.external, 'wss://site0.test/', { ...PASS, ...trusting }),
      ];
      const [welcome, unwelcome] = [steadyLoad(() => gateway.send(WEB, PASS)), steadyLoad(() => gateway.send(WEB))];
      t.teardown(() => Promise.all([welcome.stop(), unwelcome.stop()]));

      t.deepEqual(await sentFor({ 'extauthz-timeout': '19s' }), ['filters']);
      t.deepEqual(await sentFor({ 'extauthz-failure-mode-allow': 'true' }), ['filters']);
      const lists = { 'extauthz-upstream-headers': 'x-user', 'extauthz-hidden-cookies': 'session' };
      // The tables hold the names of the trailers to drop.
      t.deepEqual(await sentFor(lists), ['filters', 'routes']);
      // Routes carry labels only for a gRPC server.
      t.deepEqual(await sentFor(http.settings), ['clusters', 'filters', 'routes']);
      await eventually('the new server', () => http.checks.length > 0);
      t.deepEqual((await welcome.stop()).failures, []);
      const { sent, failures } = await unwelcome.stop();
      t.deepEqual(failures, Array(sent).fill('401 '));

      await gateway.apply(await secure('late.test'));
      for (const host of [...hosts, 'late.test']) {
        t.is(await gateway.reach(`https://${host}/`, trusting), 401);
        t.is(http.checks.at(-1).host, host);
      }
      for (const socket of sockets) t.like(await socket.echo('hi'), { text: 'hi' });
    },
  );

  test.serial(`${layout}: the filter comes before its routes, and stays for a draining listener`, async (t) => {
    const { settings } = await startAuthorizer(t, 'grpc');
    const { gateway, sentFor, verdicts } = await relayed(t, { 'route-shards': shards }, { lingerMs: 0 });
    t.deepEqual(await sentFor(settings), ['clusters', 'listeners', 'filters', 'routes']);
    const [stranger, member] = [oneConnection(t), { ...oneConnection(t), ...PASS }];
    t.deepEqual([await gateway.reach(WEB, stranger), await gateway.reach(WEB, member)], [401, 'shop']);

    t.deepEqual(await sentFor({}), ['listeners', 'routes']);
    await gateway.restartController();
    t.deepEqual([await gateway.reach(WEB, stranger), await gateway.reach(WEB, member)], [401, 'shop']);
    t.deepEqual(await verdicts(), ['shop', 'shop']);

    // The draining listener still has the old configuration, which the new listener must not start with.
    const http = await startAuthorizer(t, 'http');
    t.deepEqual(await sentFor(http.settings), ['clusters', 'filters', 'listeners', 'routes']);
    t.deepEqual(await verdicts(), [401, 'shop']);
  });
}

test.serial('a listener waits for its filter without a limit, and gets it after a reconnect', async (t) => {
  const { settings } = await startAuthorizer(t, 'grpc');
  const { relay, gateway, responses, verdicts } = await relayed(t);
  relay.dropped = ['filters'];
  const filtersSent = () => responses().filter(({ type }) => type === 'filters').length;
  const before = filtersSent();
  const configured = gateway.configure(settings);
  await eventually('the lost filter', () => filtersSent() > before);
  t.like(gateway.reconciler.xds.gateways[0].syncStates(), {
    filters: { state: 'pending' },
    routes: { state: 'pending' },
  });
  const { configs } = JSON.parse(await gateway.admin('/config_dump?resource=dynamic_listeners'));
  const { listener } = configs.find(({ name }) => name === 'external-http').warming_state;
  const filter = listener.filter_chains[0].filters[0].typed_config.http_filters.find(({ name }) => name === FILTER);
  t.deepEqual(Object.keys(filter.config_discovery), ['config_source', 'type_urls']);
  t.is(filter.config_discovery.config_source.initial_fetch_timeout, '0s');

  relay.dropped = [];
  await gateway.restartController();
  await configured;
  t.deepEqual(await verdicts(), [401, 'shop']);
  await gateway.restartController();
  t.false(responses().some(({ type }) => type === 'filters'));
  t.deepEqual(await verdicts(), [401, 'shop']);
});

test.serial('a refused filter leaves the last good one in force, and its settings are blamed', async (t) => {
  const [grpc, http] = [await startAuthorizer(t, 'grpc'), await startAuthorizer(t, 'http')];
  const { relay, gateway, verdicts } = await relayed(t, grpc.settings);
  relay.damage = { filters: { '/POISON': '/\xffOISON' } };
  await gateway.configure({ ...http.settings, 'extauthz-path-prefix': '/POISON' });
  t.regex((await gateway.event('InvalidSettings')).message, /refused these settings/);
  await gateway.settled();
  t.deepEqual(await verdicts(), [401, 'shop']);
  t.deepEqual(http.checks, []);
  t.deepEqual(gateway.reconciler.xds.gateways[0].syncStates().filters, { state: 'in sync' });
  t.regex(await gateway.reconciler.metrics.registry.metrics(), /portico_xds_nacks_total\{type="filters"\} 1\n/);
});

test.serial('a first filter that is refused closes its Services, and is sent again with the next ones', async (t) => {
  const { settings } = await startAuthorizer(t, 'grpc');
  const { relay, gateway, verdicts } = await relayed(t);
  relay.damage = SPOIL_FILTER;
  await gateway.configure(settings);
  await eventually('an Event', () => gateway.events.some(({ message }) => /refused these settings/.test(message)));
  await gateway.settled();
  t.deepEqual(await verdicts(), [503, 503]);
  t.deepEqual(gateway.reconciler.xds.gateways[0].syncStates().filters, { state: 'in sync' });
  relay.damage = {};
  await gateway.configure({ ...settings, _example: 'edited' });
  t.deepEqual(await verdicts(), [401, 'shop']);
});

test.serial('a new gateway that refuses the filter is not ready until it has it', async (t) => {
  const { settings } = await startAuthorizer(t, 'grpc');
  const { relay, gateway, verdicts } = await relayed(t, settings);
  relay.damage = SPOIL_FILTER;
  const started = gateway.restartEnvoy();
  await eventually('the refusal', () => {
    const [stream] = gateway.reconciler.xds.gateways;
    const { filters, routes } = stream?.syncStates() ?? {};
    return filters?.state === 'rejected' && routes?.state === 'in sync' && !stream.busy;
  });
  t.false(gateway.reconciler.xds.gateways[0].held('secrets').has(SECRETS.startup));
  t.is((await gateway.admin('/ready')).trim(), 'INITIALIZING');
  relay.damage = {};
  await gateway.restartController();
  await started;
  t.deepEqual(await verdicts(), [401, 'shop']);
});

test.serial("the filter shows in /debug/xds, and in a gateway's state and digests", async (t) => {
  const { gateway } = await relayed(t, { 'extauthz-host': '127.0.0.1:1' });
  const debug = await openDebugPort(t, gateway);
  const report = async () => (await debug.get('/debug/gateways')).json.gateways[0];
  const before = await report();
  await gateway.configure({ 'extauthz-failure-mode-allow': 'true' });
  t.like(
    (await debug.get('/debug/xds?type=ecds')).json.filters.find(({ name }) => name === FILTER),
    {
      resource: { typed_config: { failure_mode_allow: true } },
    },
  );
  const { types, digests } = await report();
  t.deepEqual(types.filters, { state: 'in sync' });
  t.deepEqual(
    Object.keys(digests).filter((type) => digests[type] !== before.digests[type]),
    ['filters'],
  );
});
