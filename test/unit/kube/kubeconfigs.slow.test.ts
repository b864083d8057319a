import { execFile } from 'node:child_process';
import { createServer as createHttpServer } from 'node:http';
import { createServer } from 'node:https';
import { connect } from 'node:net';
import { delimiter, join } from 'node:path';
import { text } from 'node:stream/consumers';
import { promisify } from 'node:util';
import test from 'ava';
import { WebSocketServer } from 'ws';
import { stringify } from 'yaml';
import { KubeClient } from '../../../src/kube/client.ts';
import { findCredentials } from '../../../src/kube/credentials.ts';
import { proxyFor } from '../../../src/kube/kubeconfig.ts';
import { forwardPort } from '../../../src/kube/port-forward.ts';
import { serve } from '../../harness/backend.ts';
import { testAuthority } from '../../harness/certificates.ts';
import { DIST, netPortico, scratchFolder } from '../../harness/command.ts';

const authority = await testAuthority();
const serverPair = await authority.issue(['127.0.0.1', 'api.cluster.test']);
const clientPair = await authority.issue([], { commonName: 'alice', usages: ['client'] });
const TRUSTED = { 'certificate-authority-data': btoa(authority.certificate) };
const NO_PODS = { apiVersion: 'v1', kind: 'PodList', metadata: { name: '', resourceVersion: '1' }, items: [] };

/** An API server that has no pods. `callers` tells how each request was authenticated. */
async function apiServer(t) {
  const callers = [];
  const tls = { cert: serverPair.certificate, key: serverPair.key, ca: authority.certificate };
  const server = createServer({ ...tls, requestCert: true, rejectUnauthorized: false }, (request, response) => {
    callers.push(request.headers.authorization ?? request.socket.getPeerCertificate().subject?.CN ?? 'anonymous');
    response.writeHead(200, { 'content-type': 'application/json' }).end(JSON.stringify(NO_PODS));
  });
  const { port } = await serve(t, server);
  return { server, port, callers, cluster: { server: `https://127.0.0.1:${port}`, ...TRUSTED } };
}

function kubeconfigOf(cluster, user) {
  return {
    'current-context': 'test',
    contexts: [{ name: 'test', context: { cluster: 'test', ...(user && { user: 'test' }) } }],
    clusters: [{ name: 'test', cluster }],
    users: user && [{ name: 'test', user }],
  };
}

const saved = async (t, config, files = {}) =>
  join(await scratchFolder(t, { config: stringify(config), ...files }), 'config');
const plugin = (script) => ({ exec: { command: process.execPath, args: ['-e', script] } });
const printing = (status) => plugin(`console.log(${JSON.stringify(JSON.stringify({ status }))})`);

async function ask(kubeconfig) {
  const client = await KubeClient.connect({ kubeconfig });
  await client.get('/x').finally(() => client.close());
}

for (const [how, [user, caller]] of Object.entries({
  'no user': [undefined, 'anonymous'],
  'a token': [{ token: 'abc' }, 'Bearer abc'],
  'a token file beside a token': [{ token: 'old', tokenFile: 'token' }, 'Bearer filed'],
  'a certificate in files': [{ 'client-certificate': 'crt', 'client-key': 'key' }, 'alice'],
  'a certificate as data': [
    { 'client-certificate-data': btoa(clientPair.certificate), 'client-key-data': btoa(clientPair.key) },
    'alice',
  ],
  "a plugin's certificate": [
    printing({ clientCertificateData: clientPair.certificate, clientKeyData: clientPair.key }),
    'alice',
  ],
})) {
  test(`a kubeconfig with ${how} is let in, and its files are found beside it`, async (t) => {
    const api = await apiServer(t);
    const files = { ca: authority.certificate, token: 'filed\n', crt: clientPair.certificate, key: clientPair.key };
    await ask(await saved(t, kubeconfigOf({ server: api.cluster.server, 'certificate-authority': 'ca' }, user), files));
    t.deepEqual(api.callers, [caller]);
  });
}

test('a server that the kubeconfig does not trust gets no token', async (t) => {
  const api = await apiServer(t);
  const kubeconfig = await saved(t, kubeconfigOf({ server: api.cluster.server }, { token: 'abc' }));
  await t.throwsAsync(ask(kubeconfig), { message: /certificate/ });
  t.deepEqual(api.callers, []);
});

test('incomplete entries that the context does not use are no obstacle to a plugin', async (t) => {
  const api = await apiServer(t);
  const config = kubeconfigOf(api.cluster, printing({ token: 'minted' }));
  config.contexts.unshift({ name: 'stale', context: { cluster: '', user: '' } });
  config.clusters.unshift({ name: 'stale', cluster: { server: '' } });
  await ask(await saved(t, config));
  t.deepEqual(api.callers, ['Bearer minted']);
});

test('a plugin shows its prompt and reads the answer, and the first of several kubeconfigs wins', async (t) => {
  const api = await apiServer(t);
  const prompting = plugin(`
    process.stderr.write('Password: ');
    const token = require('node:fs').readFileSync(0, 'utf8');
    console.log(JSON.stringify({ status: { token, expirationTimestamp: '2100-01-01T00:00:00Z' } }));`);
  const configs = [null, kubeconfigOf(api.cluster, prompting), kubeconfigOf(api.cluster, { token: 'later' })];
  const files = await Promise.all(configs.map((config) => saved(t, config)));
  const { stderr } = await netPortico(['routes'], { stdin: 'typed', env: { KUBECONFIG: files.join(delimiter) } });
  t.regex(stderr, /^Password: /);
  t.deepEqual(api.callers, ['Bearer typed']);
});

test('no error about a kubeconfig or its plugin quotes a token', async (t) => {
  const cluster = { server: 'https://127.0.0.1:1' };
  const broken = await saved(t, {}, { config: 'users:\n- user:\n    token: "s3cret\n' });
  const chatty = await saved(t, kubeconfigOf(cluster, plugin('console.log("s3cret")')));
  const missing = await saved(t, kubeconfigOf(cluster, { exec: { command: join(DIST, 'no-such-plugin') } }));
  for (const [kubeconfig, message] of [
    [broken, /config:\d+ is not YAML/],
    [chatty, /credential plugin .* gave no credential/],
    [missing, /credential plugin ".*no-such-plugin" .* cannot be started/],
  ]) {
    t.notRegex((await t.throwsAsync(findCredentials({ kubeconfig }), { message })).message, /s3cret/);
  }
});

test('HTTPS_PROXY leads to the API server', async (t) => {
  const api = await apiServer(t);
  const tunnels = [];
  const proxy = createHttpServer().on('connect', (request, socket) => {
    tunnels.push(request.url);
    const upstream = connect(api.port, '127.0.0.1', () => socket.write('HTTP/1.1 200 OK\r\n\r\n'));
    for (const each of [socket, upstream]) each.on('error', () => {});
    socket.pipe(upstream).pipe(socket);
  });
  const env = { HTTPS_PROXY: `127.0.0.1:${(await serve(t, proxy)).port}`, NO_PROXY: 'other.test' };
  const kubeconfig = await saved(t, kubeconfigOf({ server: 'https://api.cluster.test', ...TRUSTED }, { token: 'abc' }));
  await netPortico(['routes', '--kubeconfig', kubeconfig], { env });
  t.deepEqual(tunnels, ['api.cluster.test:443']);
  t.deepEqual(api.callers, ['Bearer abc']);
});

test('loopback and what NO_PROXY names bypass the proxy, as in kubectl', (t) => {
  const env = {
    https_proxy: 'proxy.test:3128',
    no_proxy: 'A.test, .b.test,c.test:6443,10.0.0.0/8,fd00::/8,1.2.3.4/99',
  };
  const proxied = (host) => proxyFor(`https://${host}`, env) !== undefined;
  const direct = ['localhost', '127.0.0.2', '[::1]', 'a.test', 'x.a.test', 'x.b.test', 'c.test:6443', '10.1.2.3:6443'];
  const through = ['xa.test', 'b.test', 'c.test', '11.0.0.1', '[fe00::1]', '1.2.3.4'];
  t.deepEqual([...direct, '[fd00::1]', ...through].filter(proxied), through);
  t.is(proxyFor('https://a.test', { HTTPS_PROXY: 'proxy.test', NO_PROXY: '*' }), undefined);
});

test("a forwarded port carries bytes both ways, and a refusal gives the API server's reason", async (t) => {
  const api = await apiServer(t);
  const sockets = new WebSocketServer({
    server: api.server,
    verifyClient: ({ req }, done) => done(req.url.includes('/pods/cart/'), 403, '{"message": "not for you"}'),
  });
  sockets.on('connection', (socket, { url }) => {
    for (const channel of [0, 1]) socket.send(Buffer.of(channel, 0, 0));
    socket.on('message', (message) => {
      const channel = url.endsWith('ports=80') ? 0 : 1;
      socket.send(Buffer.concat([Buffer.of(channel), message.subarray(1)]));
      socket.close();
    });
  });
  const credentials = await findCredentials({ kubeconfig: await saved(t, kubeconfigOf(api.cluster)) });
  const echo = async (name, port) => {
    const connection = await forwardPort(credentials, { namespace: 'shop', name, port });
    connection.write('hello');
    return text(connection);
  };
  t.is(await echo('cart', 80), 'hello');
  await t.throwsAsync(echo('cart', 81), { message: 'hello' });
  t.like(await t.throwsAsync(echo('bank', 80)), { status: 403, message: '403 not for you' });
});

test('a controller in a cluster does not load the kubeconfig library', async (t) => {
  // node-fetch comes only with that library, and shows in the cache of CommonJS modules.
  const script = `
    const loaded = () => Object.keys(require.cache).some((file) => file.includes('node-fetch'));
    (async () => {
      await import('./controller/controller.js');
      await (await import('./kube/credentials.js')).findCredentials({});
      const before = loaded();
      await import('./kube/kubeconfig.js');
      console.log(before, loaded());
    })();`;
  const env = { HOME: await scratchFolder(t), KUBERNETES_SERVICE_HOST: '127.0.0.1' };
  const { stdout } = await promisify(execFile)(process.execPath, ['-e', script], { cwd: DIST, env });
  t.is(stdout, 'false true\n');
});
