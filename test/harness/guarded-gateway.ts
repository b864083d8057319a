// An in-process gateway with identity providers, for the tests of tokens and of sign-in.
import { once } from 'node:events';
import { connect } from 'node:http2';
import { newRecord } from '../../src/features/authentication/sign-in/service/ended-sessions.ts';
import { startBackend } from './backend.ts';
import { openWebSocket, send } from './client.ts';
import { eventually, lifetime } from './gateway.ts';
import { configMap, namespace, route, service, servicePolicy, withPolicy } from './objects.ts';
import { startTlsGateway } from './tls-gateway.ts';

export const SHARED = 'https://apps.example.com';
const NAMES = ['apps.example.com', '*.shop.example.com', '*.bank.example.com', '*.example.org'];

/** A Route to the backend `app`, with a policy of the same name. */
export function guarded(id, authentication, { spec, ...options } = {}) {
  const labels = withPolicy(id.split('/')[1]);
  return [servicePolicy(id, { authentication, ...spec }), route(id, 'app', { labels, ...options })];
}

/** `providers` are the entries of `identity-providers`. The namespace `bank` has the label `tier: internal`. */
export async function startGuardedGateway({ shards, providers, enforced = [], objects = [], more = {} }) {
  const base = { 'route-shards': shards, 'access-log-format': 'json' };
  const scope = lifetime();
  const app = await startBackend(scope, 'app');
  const namespaces = [namespace('shop'), namespace('bank', { tier: 'internal' })];
  const backends = ['shop', 'bank'].map((name) => service(`${name}/app`, app));
  const gateway = await startTlsGateway(scope, { base, objects: [namespaces, ...backends] });
  const settings = {
    'shared-hosts': '[{host: apps.example.com, root-namespace: shop}]',
    'certs-secret-name': 'default',
    'identity-providers': JSON.stringify(providers),
    'enforced-policies': JSON.stringify(
      enforced.map((spec) => ({ 'namespace-selector': { matchLabels: { tier: 'internal' } }, spec })),
    ),
    ...more,
  };
  // Sign-in has long been on, so that a test can make a session of yesterday.
  const record = configMap('portico-ended-sessions', newRecord(0));
  await gateway.apply(await gateway.secret('knative-serving/default', NAMES), record, ...objects);
  await gateway.configure(settings);
  await eventually('the providers to be known', () => gateway.reconciler.config.providers.length === providers.length);
  if (providers.some((provider) => provider['client-secret'])) await signInConfigured(gateway);
  await gateway.settled();

  return Object.assign(gateway, {
    app,
    settings,
    stop: scope.stop,
    /** Has the controller ask the providers now, as it would within seconds. */
    async poll() {
      await gateway.reconciler.providers.askAll();
      await eventually('the record to be written', () => gateway.reconciler.backlog === 0);
      await gateway.settled();
    },
    /** Runs `action` while the sign-in service's clock is behind, so what it signs is that much older. */
    async ago(ms, action) {
      gateway.signIn.clockMs = -ms;
      return action().finally(() => {
        gateway.signIn.clockMs = 0;
      });
    },
    get: (url, headers, options?) => gateway.send(url, { ca: gateway.ca, headers, ...options }),
    status: async (url, headers?) => (await gateway.get(url, headers)).status,
    statuses: (t, url, headers) => statusOnEveryProtocol(t, gateway, url, headers),
    /** The access log's line for the request that had this User-Agent. */
    logged: (agent) =>
      eventually(`the log line of ${agent}`, () => {
        const line = gateway.accessLog.split('\n').find((each) => each.includes(`"user_agent":"${agent}"`));
        return line && JSON.parse(line);
      }),
  });
}

/** Waits until the gateway and the sign-in service have all that the controller knows. */
export async function signInConfigured(gateway) {
  await eventually('sign-in to be configured', async () => {
    await gateway.settled();
    const { config, backlog } = gateway.reconciler;
    return backlog === 0 && config.signIn?.endpoints.length === 2;
  });
}

/** The distinct statuses over HTTP/1.1, HTTP/2 and WebSocket, without TLS, with SNI and without it. 101 counts as 200. */
async function statusOnEveryProtocol(t, { external, ca }, url, headers = {}) {
  const [, host, path] = /^https:\/\/([^/]+)(.*)$/.exec(url);
  const withoutSni = { servername: '', rejectUnauthorized: false };
  const overHttp1 = async (scheme, options) =>
    (await send(external, `${scheme}://${host}${path}`, { headers, ...options })).status;
  const overWebSocket = (scheme, options) =>
    openWebSocket(t, external, `${scheme}://${host}${path}`, { headers, ...options }).then(
      () => 200,
      (error) => Number(/response: (\d+)/.exec(error.message)?.[1] ?? Number.NaN),
    );
  const overHttp2 = async (scheme, options) => {
    const session = connect(`${scheme}://${external.address}:${external[scheme]}`, options).on('error', () => {});
    const stream = session.request({ ':authority': host, ':path': path, ...headers }).end();
    const [answer] = await once(stream, 'response');
    session.destroy();
    return answer[':status'];
  };
  const secure = [{ ca, servername: host }, withoutSni];
  const statuses = await Promise.all([
    overHttp1('http', {}),
    overHttp2('http', {}),
    overWebSocket('ws', {}),
    ...secure.flatMap((each) => [overHttp1('https', each), overHttp2('https', each), overWebSocket('wss', each)]),
  ]);
  return [...new Set(statuses)];
}
