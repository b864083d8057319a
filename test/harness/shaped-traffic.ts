// A gateway on which each Service has a policy of its own name, and every way in.
import { startBackend } from './backend.ts';
import { dispatcher, dispatcherMapping, dispatcherService } from './dispatchers.ts';
import { sharedScenarios } from './gateway.ts';
import { domainMapping, namespace, route, service, servicePolicy, withPolicy } from './objects.ts';
import { startTlsGateway } from './tls-gateway.ts';

export const APPS = 'http://apps.example.com';

/** A Service with this policy, mapped to NAME.test too. `to` and the options are those of `route`. */
export function shaped(id, spec, to = 'app', options = {}) {
  const [namespace, name] = id.split('/');
  return [
    servicePolicy(id, spec),
    route(id, to, { ...options, labels: withPolicy(name) }),
    ...domainMapping(`${namespace}/${name}.test`, name),
  ];
}

/** Like `shaped`, and a Dispatcher serves the Service at `/` and `/part` of NAME-site.test. */
export function withEveryWayIn(id, ...rest) {
  const [, name] = id.split('/');
  return [
    ...shaped(id, ...rest),
    dispatcher(`${id}-site`, [
      { path: '/', service: name },
      { path: '/part', service: name, stripPrefix: true },
    ]),
    dispatcherService(`${id}-site`),
    dispatcherMapping(`${id}-site.test`, `${name}-site`),
  ];
}

/** The roots of a Service on its own host, at its mount, on its mapped domain and at its Dispatcher's prefix. */
export function waysInto(id) {
  const [namespace, name] = id.split('/');
  return [
    `http://${name}.${namespace}.example.com/`,
    `${APPS}/${id}/`,
    `http://${name}.test/`,
    `http://${name}-site.test/part/`,
  ];
}

/** A query that makes the backend `app` answer with these headers. `status` and `body` are not headers. */
export const answering = (fields) => `?${new URLSearchParams(fields)}`;

function answerAsAsked(request, response) {
  const { status = 200, body = 'app', ...headers } = Object.fromEntries(new URL(request.url, APPS).searchParams);
  request.resume().on('end', () => response.writeHead(Number(status), headers).end(body));
}

/**
 * Returns a way to declare a test once for each layout. The tests of a layout share a gateway, and each adds Services
 * of its own names. `enforced` gives the operator's policy for the namespace `bank`.
 */
export function trafficScenarios(test, enforced) {
  return sharedScenarios(test, async (file, shards) => {
    const app = await startBackend(file, 'app', { handle: answerAsAsked });
    const base = {
      'route-shards': shards,
      'shared-hosts': 'apps.example.com',
      'enforced-policies': JSON.stringify([
        { 'namespace-selector': { matchLabels: { tier: 'bank' } }, spec: enforced },
      ]),
    };
    const objects = [
      namespace('shop'),
      namespace('bank', { tier: 'bank' }),
      service('shop/app', app),
      service('bank/app', app),
      route('shop/plain', 'app'),
    ];
    return { app, gateway: await startTlsGateway(file, { base, objects }) };
  });
}
