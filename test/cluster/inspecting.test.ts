import { once } from 'node:events';
import { readFile } from 'node:fs/promises';
import { connect } from 'node:net';
import { join } from 'node:path';
import test from 'ava';
import { parse, stringify } from 'yaml';
import { INGRESS_CLASS } from '../../src/api/names.ts';
import { openPage } from '../harness/browser.ts';
import { send, steadyLoad } from '../harness/client.ts';
import { netPortico, scratchFolder } from '../harness/command.ts';
import { readerOf } from '../harness/debug-page.ts';
import { configMap, kingress, path, route, rule, service, servicePolicy, withPolicy } from '../harness/objects.ts';
import { porticoCluster } from '../harness/portico-cluster.ts';
import { inRepository } from '../harness/programs/repository.ts';
import { waitFor } from '../harness/wait.ts';

let portico;
const run = (...args) => netPortico([...args, '--kubeconfig', portico.cluster.kubeconfig]);
const controllers = () => portico.cluster.pods('knative-serving', 'net-portico-controller');
const faultsOf = ({ json }) => json.findings.filter(({ level }) => level !== 'ok');
const until = (what, args, check) =>
  waitFor(what, async () => {
    const result = await run(...args, '-o', 'json');
    if (result.json && check(result)) return result;
    throw new Error(result.stdout + result.stderr);
  });

test.before(async () => {
  portico = await porticoCluster({ settings: { 'shared-hosts': 'apps.example.com', 'service-metrics': 'true' } });
  await portico.apply(service('shop/cart-1', await portico.backend(undefined, 'cart')), route('shop/cart', 'cart-1'));
  await portico.ready('shop/cart');
});
test.after.always(() => portico?.stop());

test.serial('the commands reach every replica through the API server, and merge what they know', async (t) => {
  const { json } = await until('a healthy status', ['status'], ({ code }) => code === 0);
  t.deepEqual(
    json.replicas.map(({ name }) => name).sort(),
    controllers()
      .map(({ name }) => name)
      .sort(),
  );
  t.is(json.replicas.filter(({ leader }) => leader).length, 1);
  const gateways = portico.cluster.pods('portico-system').map(({ name }) => name);
  t.true(json.gateways.length > 0 && json.gateways.every(({ pod }) => gateways.includes(pod)));

  const explained = await run('explain', 'http://apps.example.com/shop/cart/x');
  t.like(explained, { code: 0, stderr: '' });
  t.regex(explained.stdout, new RegExp(`Application sees +/x .*\nSplit .*${portico.cluster.nodeAddress}`));
  t.regex(
    (await run('routes', '-n', 'shop', '--context', 'local')).stdout,
    /shop\/cart\/ +external +shop\/cart +ready/,
  );
  const closed = await run('status', '--debug-port', '8009');
  t.is(closed.code, 2);
  t.regex(closed.stderr, /did not answer: .*ECONNREFUSED/);
});

test.serial("a replica's page names the gateways that only another replica can see", async (t) => {
  const everyPodIsSeen = ({ code, json }) => code === 0 && json.gateways.length === json.readyGatewayPods.length;
  const { json } = await until('a healthy status', ['status'], everyPodIsSeen);
  const [{ pod, replica }] = json.gateways;
  const other = controllers().find(({ name }) => name !== replica);
  const { page } = await openPage(t, { networkOf: other.pid() });
  await page.goto('http://localhost:8008/debug/');
  await page.locator('#gateways .row', { hasText: new RegExp(`^${pod}unknown to this replica$`) }).waitFor();
  t.regex(await page.locator('#problems').textContent(), new RegExp(`This replica cannot see .*${pod}`));
  t.regex(await page.locator('#overview').textContent(), new RegExp(`\\d of ${json.gateways.length} gateways?`));
});

test.serial('a user who may not forward ports is told what to ask for', async (t) => {
  const kubectl = (line) => portico.cluster.kubectl(`--namespace=knative-serving ${line}`.split(' '));
  await kubectl('create serviceaccount reader');
  await kubectl('create role reader --verb=list --resource=pods');
  await kubectl('create rolebinding reader --role=reader --serviceaccount=knative-serving:reader');
  const config = parse(await readFile(portico.cluster.kubeconfig, 'utf8'));
  config.users[0].user.token = (await kubectl('create token reader')).trim();
  const kubeconfig = join(await scratchFolder(t, { config: stringify(config) }), 'config');
  const refused = await netPortico(['status', '--kubeconfig', kubeconfig]);
  t.is(refused.code, 2);
  t.regex(refused.stderr, /403 .*ask for the verbs get and create on pods\/portforward/);

  await kubectl('create role forwarder --verb=get,create --resource=pods/portforward');
  await kubectl('create rolebinding forwarder --role=forwarder --serviceaccount=knative-serving:reader');
  t.is((await netPortico(['routes'], { env: { KUBECONFIG: kubeconfig } })).code, 0);
});

test.serial('metrics are open to the cluster, while the debug port and the admin of Envoy are not', async (t) => {
  const [controller] = controllers();
  const gateway = portico.cluster.pods('portico-system').find(({ ready }) => ready);
  const get = ({ address }, http, at) => send({ address, http }, `http://pod${at}`);
  t.regex((await get(controller, 9090, '/metrics')).body, /portico_kingresses\{state="ready"\} 1/);
  t.regex((await get(gateway, 9000, '/stats/prometheus')).body, /envoy_http_downstream_rq_total/);
  t.is((await get(gateway, 9000, '/config_dump')).status, 404);
  await t.throwsAsync(once(connect(8008, controller.address), 'connect'), { code: 'ECONNREFUSED' });
  await t.throwsAsync(once(connect(9901, gateway.address), 'connect'), { code: 'ECONNREFUSED' });
  for (const line of controller.logs().trim().split('\n')) t.truthy(JSON.parse(line).level, line);
});

test.serial("each replica's page tells of a rate limit and of errors, which each happen on one gateway", async (t) => {
  let answers = 0;
  const handle = (_, response) => response.writeHead(answers++ % 2 === 0 ? 200 : 500).end();
  const objects = [
    servicePolicy('shop/few', { rateLimit: { requests: 1, per: '1s' } }),
    route('shop/limited', 'cart-1', { labels: withPolicy('few') }),
    service('shop/flaky-1', await portico.backend(t, 'flaky', { handle })),
    route('shop/flaky', 'flaky-1'),
  ];
  await portico.apply(objects);
  await portico.ready('shop/limited', 'shop/flaky');
  const gateways = portico.cluster.pods('portico-system');
  t.deepEqual([controllers().length, gateways.length], [2, 2]);
  for (const [index, name] of ['limited', 'flaky'].entries()) {
    const request = () =>
      send({ address: gateways[index].address, http: 8080 }, `http://apps.example.com/shop/${name}/`);
    const load = steadyLoad(request, { clients: 1, pauseMs: 50 });
    t.teardown(() => load.stop());
  }

  const readPageOf = async (controller) => {
    const { page } = await openPage(t, { networkOf: controller.pid() });
    await page.goto('http://localhost:8008/debug/');
    const { shows, explain, headline, rowOf, red } = readerOf(page);
    await shows('traffic', 'on 2 gateways');
    await shows('problems', /shop\/limited: RateLimited \d+% of its requests get 429/);
    await shows('problems', /shop\/flaky: ServerErrors [45]\d% of its requests get 5xx/);
    for (const [name, status] of Object.entries({ limited: '429', flaky: '5xx' })) {
      await explain(`/shop/${name}/`);
      t.is(await headline(`of its requests get ${status}`), 'waiting');
      t.is((await red(rowOf(`/shop/${name}/`))).at(-1), `answers ${status}`);
    }
    await explain('/shop/cart/');
    t.is(await headline('forwarded by KIngress "shop/cart"'), 'good');
  };
  await Promise.all(controllers().map(readPageOf));
  await portico.remove(objects);
});

test.serial("doctor's fixes mend what it finds, and a conflict is an Event too", async (t) => {
  const twin = kingress('shop/twin', rule('cart.shop.example.com', path('cart-1')));
  await portico.apply(
    configMap('config-network', { 'ingress-class': 'kourier' }),
    configMap('config-domain', {}),
    twin,
  );
  await portico.until('shop/twin', 'False');
  const sick = await until('three faults', ['doctor'], (result) => faultsOf(result).length === 3);
  t.is(sick.code, 1);
  t.deepEqual(
    faultsOf(sick).map(({ check }) => check),
    ['ingress-class', 'config-domain', 'conflicts'],
  );
  const events = () => portico.cluster.kubectl(['get', 'events', '--namespace=shop']);
  await waitFor('the Event', async () => /Warning +RouteConflict +ingress\/twin/.test(await events()));

  for (const { fix } of faultsOf(sick).slice(0, 2)) {
    const [, words, patch] = /^kubectl (.*) '(.*)'/.exec(fix);
    await portico.cluster.kubectl([...words.split(' '), patch]);
  }
  await portico.remove(twin);
  await until('a clean bill', ['doctor'], (result) => faultsOf(result).length === 0);
  const { code, stdout } = await run('doctor');
  t.log(stdout);
  t.is(code, 0);
  t.regex(stdout, new RegExp(`ok +ingress-class .*${INGRESS_CLASS}[^]*ok +webhooks[^]*0 errors, 0 warnings`));
});

test.serial('private hosts are reached through the Service that the docs give, and doctor asks for it', async (t) => {
  const { cluster } = portico;
  const finding = async () =>
    (await run('doctor', '-o', 'json')).json.findings.find(({ check }) => check === 'private hosts');
  const balancers = await cluster.kubectl(['get', 'services', '--namespace=portico-system']);
  t.is(balancers.match(/LoadBalancer/g).length, 1);
  await cluster.configure({ 'private-domains': 'shop.example.com' });
  const url = 'http://cart.shop.example.com/';
  await waitFor('the host to turn private', async () => (await portico.reach(url)) === 404);
  t.like(await finding(), { level: 'error', fix: 'adapt and apply docs/examples/portico-private.yaml' });

  await cluster.apply(await readFile(inRepository('docs/examples/portico-private.yaml'), 'utf8'));
  const inside = { address: await cluster.gatewayAddress('portico-private'), http: 80 };
  await waitFor('the private listener', async () => (await portico.reach(url, {}, inside)) === 'cart');
  t.like(await finding(), { level: 'ok', message: inside.address });

  const at = '/api/v1/namespaces/portico-system/services/portico-private';
  await cluster.client.patch(at, { spec: { loadBalancerSourceRanges: null } });
  await cluster.client.patch(`${at}/status`, {
    status: { loadBalancer: { ingress: [{ ip: '192.0.2.7', ipMode: 'Proxy' }] } },
  });
  t.regex((await finding()).message, /has the public address 192.0.2.7/);
  await cluster.client.delete(at);
  await cluster.configure({ 'private-domains': null });
  await waitFor('the host to turn public', async () => (await portico.reach(url)) === 'cart');
});

test.serial('with portico-internal deleted, doctor names that Service, once for all that wait', async (t) => {
  const at = '/api/v1/namespaces/portico-system/services/portico-internal';
  const { spec } = await portico.cluster.client.get(at);
  await portico.cluster.client.delete(at);
  await until('the gateways to be lost', ['status'], ({ code }) => code === 1);
  const waiting = ['a', 'b'].map((name) => kingress(`shop/${name}`, rule(`${name}.example.com`, path('cart-1'))));
  await portico.apply(waiting);
  for (const id of ['shop/a', 'shop/b']) await portico.until(id, 'Unknown');

  const [missing, wait, ...others] = faultsOf(await run('doctor', '-o', 'json'));
  t.regex(missing.message, /^Service "portico-system\/portico-internal" does not exist/);
  t.regex(`${wait.message} ${wait.fix}`, /^shop\/a, shop\/b are not Ready yet.*restore the Service/);
  t.deepEqual(others, []);
  const metadata = { namespace: 'portico-system', name: 'portico-internal' };
  await portico.apply({
    apiVersion: 'v1',
    kind: 'Service',
    metadata,
    spec: { ports: spec.ports, selector: spec.selector },
  });
  await portico.ready('shop/a', 'shop/b');
});

test.serial('while a provider has a client secret, doctor demands a ready pod of the sign-in service', async (t) => {
  const { cluster } = portico;
  const at = '/apis/apps/v1/namespaces/knative-serving/deployments/portico-sign-in';
  const findingsOn = (check, { json }) => json.findings.filter((finding) => finding.check === check);
  const untilSignIn = (text) =>
    until(text, ['doctor'], (result) => findingsOn('sign-in', result)[0]?.message.includes(text));
  await cluster.kubectl([
    'set',
    'env',
    '--namespace=knative-serving',
    'deployment/portico-sign-in',
    'NODE_OPTIONS=--unknown',
  ]);
  const provider = '- {name: corp, issuer: "https://login.invalid", client-id: portico, client-secret: {secret: corp}}';
  await cluster.configure({ 'identity-providers': provider });
  const stuck = await untilSignIn('0 of 2 pods are ready');
  t.like(findingsOn('sign-in', stuck), [{ level: 'error' }]);
  t.true(
    findingsOn('identity providers', stuck).some(
      ({ level, message }) => level === 'error' && /has no client-secret/.test(message),
    ),
  );

  await cluster.client.delete(at);
  t.like(findingsOn('sign-in', await untilSignIn('does not exist')), [{ level: 'error' }]);
  await cluster.configure({ 'identity-providers': null });
  await until('no finding on sign-in', ['doctor'], (result) => findingsOn('sign-in', result).length === 0);
});

test.serial('doctor works with the controller down', async (t) => {
  const { cluster } = portico;
  await cluster.kubectl(['scale', '--namespace=knative-serving', 'deployment/net-portico-controller', '--replicas=0']);
  await waitFor('the controllers to go', () => controllers().length === 0);
  await cluster.configure({ 'per-service-hosts': 'sometimes' });
  const result = await run('doctor', '-o', 'json');
  t.is(result.code, 1);
  t.deepEqual(
    faultsOf(result).map(({ check }) => check),
    ['settings', 'controller', 'webhooks'],
  );
  t.regex(faultsOf(result)[2].message, /^the controller serves them, and has no ready pod/);
  t.notRegex(result.stdout, /firewall/);
  t.regex((await run('status')).stderr, /no pod of net-portico-controller runs/);
});

test.serial('without config-portico, doctor says whether saved settings or the defaults are in force', async (t) => {
  const remove = (name) => portico.cluster.client.delete(`/api/v1/namespaces/knative-serving/configmaps/${name}`);
  const finding = async () => faultsOf(await run('doctor', '-o', 'json')).find(({ check }) => check === 'settings');
  await remove('config-portico');
  const withSaved = await finding();
  t.is(withSaved.level, 'error');
  t.regex(withSaved.message, /portico-last-good-settings stay in force/);
  await remove('portico-last-good-settings');
  t.like(await finding(), { level: 'warning', message: 'there is no config-portico, so the defaults apply' });
});
