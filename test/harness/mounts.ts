// One application behind mounts of every kind. It answers with whatever the test asks for.
import { startBackend } from './backend.ts';
import { sharedScenarios, startGateway } from './gateway.ts';
import { kingress, path, route, rule, service } from './objects.ts';

export const APPS = 'http://apps.example.com';
/** The shared host whose `final-slash` is optional. */
export const BARE = 'http://bare.example.com';

const annotated = (key, value) => ({ annotations: { [`portico.knative.dev/${key}`]: value } });

async function startMounts(t, shards) {
  let reply;
  const backend = await startBackend(t, 'app', {
    handle: (_, response) => response.writeHead(reply.status, reply.headers).end(),
  });
  const objects = [
    service('shop/app-1', backend),
    route('shop/app', 'app-1'),
    route('shop/app2', 'app-1'),
    route('shop/kept', 'app-1', annotated('prefix', 'keep')),
    route('shop/raw', 'app-1', annotated('rewrite-responses', 'false')),
    route('shop/strict', 'app-1', annotated('strays', 'off')),
    kingress('shop/root', rule('apps.example.com', path('app-1'))),
  ];
  const hosts = '[apps.example.com, {host: bare.example.com, final-slash: optional}]';
  const gateway = await startGateway(t, { base: { 'shared-hosts': hosts, 'route-shards': shards }, objects });
  return {
    gateway,
    /** The headers that the client gets when the application answers with these. `sent` are the client's own. */
    async through(url, headers, { status = 200, sent } = {}) {
      reply = { status, headers };
      return (await gateway.send(url, { headers: sent, maxHeaderSize: 1 << 20 })).headers;
    },
    /** The headers of the last request, as the application saw them. */
    lastSeen: () => backend.requests.at(-1).headers,
  };
}

/** The tests of a layout share a gateway, and change nothing in it. */
export const mountScenarios = (test) => sharedScenarios(test, startMounts);
