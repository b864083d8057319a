// The chains of a TLS listener name one connection manager, which keeps a new certificate cheap among many.
import test from 'ava';
import { PASS, startAuthorizer } from '../../harness/authorizer.ts';
import { openWebSocket, steadyLoad } from '../../harness/client.ts';
import { eventually, fileLifetime } from '../../harness/gateway.ts';
import { site, startTlsGateway } from '../../harness/tls-gateway.ts';
import { XdsRelay } from '../../harness/xds-relay.ts';

const HOSTS = Array.from({ length: 10 }, (_, index) => `site${index}.test`);
const relay = new XdsRelay();
const file = fileLifetime(test);
let gateway;

const secure = async (host) => [await gateway.secret(`shop/${host}`, host), site(`shop/${host}`, host, host)];
const request = (host, options) => gateway.send(`https://${host}/`, { ca: gateway.ca, ...options });
const open = (t, host) => openWebSocket(t, gateway.external, `wss://${host}/`, { ca: gateway.ca });
const drained = () =>
  eventually('the drain to end', async () =>
    /: 0$/m.test(await gateway.admin('/stats?filter=total_filter_chains_draining')),
  );

test.before(async () => {
  gateway = await startTlsGateway(file, { drainSeconds: 3, intercept: relay.intercept(file) });
  await gateway.apply(await Promise.all(HOSTS.map(secure)));
});

test.serial('one more certificate adds a few hundred bytes to the listener, and sends no filter', async (t) => {
  const [{ responses }] = relay.streams;
  const listenerBytes = () =>
    responses.flatMap(({ resources }) => resources).findLast(({ name }) => name === 'external-https').resource.value
      .length;
  const [bytesBefore, sentBefore] = [listenerBytes(), responses.length];
  await gateway.apply(await secure('late.test'));
  t.is(await gateway.presented('late.test'), 'shop/late.test');
  t.true(listenerBytes() - bytesBefore < 600, `it added ${listenerBytes() - bytesBefore} bytes`);
  t.false(responses.slice(sentBefore).some(({ type }) => type === 'filters'));
});

test.serial('settings that a gateway refuses never reach its TLS listener, and close no connection', async (t) => {
  const socket = await open(t, HOSTS[0]);
  const load = steadyLoad(() => request(HOSTS[1]), { clients: 1, pauseMs: 5 });
  relay.damage = { listeners: { POISON: '%OISON' }, filters: { POISON: '%OISON' } };
  await gateway.configure({ 'enable-service-access-logging': 'true', 'service-access-log-template': 'POISON' });
  t.regex((await gateway.event('InvalidSettings')).message, /refused these settings/);
  await gateway.apply(await secure('meanwhile.test'));
  await gateway.ready('shop/meanwhile.test');
  await drained();
  t.like(await socket.echo('still here'), { text: 'still here' });
  t.deepEqual((await load.stop()).failures, []);
  t.deepEqual(gateway.reconciler.xds.gateways[0].syncStates().listeners, { state: 'in sync' });
  await gateway.configure({ 'enable-service-access-logging': 'false', 'service-access-log-template': '' });
  await drained();
});

test.serial('turning authorization on ends the connections from before, and fails no new one', async (t) => {
  const { settings } = await startAuthorizer(t, 'grpc');
  const socket = await open(t, HOSTS[0]);
  const load = steadyLoad(() => request(HOSTS[1], PASS), { clients: 1, pauseMs: 5 });
  await gateway.configure(settings);
  for (const host of HOSTS) t.is((await request(host)).status, 401);
  await drained();
  await t.throwsAsync(socket.echo('anybody?'));
  await gateway.configure({ 'extauthz-host': '' });
  t.is((await request(HOSTS[0])).status, 200);
  t.deepEqual((await load.stop()).failures, []);
});

test.serial('a new gateway serves every host that nobody has visited, with the controller gone', async (t) => {
  await gateway.restartEnvoy();
  gateway.cutOffXds();
  for (const host of HOSTS) t.is(await gateway.presented(host), `shop/${host}`);
});

test.serial('every Lua script of a TLS chain shares its VM with the other chains', async (t) => {
  const filters = [];
  JSON.parse(await gateway.admin('/config_dump'), (_, value) => {
    if (value?.['@type']?.endsWith('.Lua') && (value.source_codes || value.default_source_code)) filters.push(value);
    return value;
  });
  t.not(filters.length, 0);
  t.deepEqual(
    filters.filter((lua) => !lua.shared_vm_id),
    [],
  );
});
