// Stands between the controller's pods and the real API server, to see their requests and to make some fail.
import { createServer } from 'node:http';
import { Agent, request as forward } from 'node:https';
import { pipeline } from 'node:stream';
import { findCredentials } from '../../src/kube/credentials.ts';
import { serve } from './backend.ts';
import { configMap } from './objects.ts';
import { controllerPod } from './pods.ts';

/**
 * `fault(call)` may return a status to answer with, or a promise to hold the call back until it resolves.
 * A call has `peer`, `method`, `path`, `query` and `watch`.
 */
export async function startApiProxy(cluster) {
  const credentials = await findCredentials({ kubeconfig: cluster.kubeconfig });
  const agent = new Agent({ keepAlive: true, ca: (await credentials.load()).ca });
  const watches = new Set();

  const server = createServer({ keepAliveTimeout: 0 }, async (request, response) => {
    const { method, url, headers, socket } = request;
    const { pathname: path, searchParams: query } = new URL(url, credentials.server);
    const call = { peer: socket.remoteAddress, method, path, query, watch: query.has('watch') };
    proxy.calls.push(call);
    const status = await proxy.fault?.(call);
    if (typeof status === 'number') {
      response.writeHead(status, { 'content-type': 'application/json', ...(status === 429 && { 'retry-after': '1' }) });
      return response.end(JSON.stringify({ kind: 'Status', code: status, message: 'made to fail' }));
    }
    // A watch counts from here on, so that one which still awaits the API server's answer escapes no fault.
    const watch = { call, response, answer: undefined, stalled: false };
    if (call.watch) watches.add(watch);
    const upstream = forward(credentials.server + url, { method, headers, agent }, (answer) => {
      response.writeHead(answer.statusCode, answer.headers).flushHeaders();
      watch.answer = answer.on('error', () => watches.delete(watch) && response.destroy());
      if (!watch.stalled) answer.pipe(response);
    });
    response.on('close', () => watches.delete(watch) && upstream.destroy());
    upstream.on('error', () => response.destroy());
    pipeline(request, upstream, () => {});
  });
  const { address, port } = await serve(undefined, server, cluster.nodeAddress);

  const proxy = {
    calls: [],
    fault: undefined,
    /** `matches(call)` chooses the watches, here and in `stallWatches`. */
    breakWatches(matches = () => true) {
      for (const { call, response } of watches) if (matches(call)) response.destroy();
    },
    /** The open watches stay open, and never say another word. */
    stallWatches(matches = () => true) {
      for (const watch of [...watches].filter(({ call }) => matches(call))) {
        watch.stalled = true;
        watch.answer?.unpipe(watch.response);
      }
    },
    edit(objects) {
      const kubeconfig = JSON.stringify({
        clusters: [
          { name: 'proxy', cluster: { server: `http://${address}:${port}`, 'insecure-skip-tls-verify': true } },
        ],
        users: [{ name: 'pod', user: { tokenFile: '/var/run/secrets/kubernetes.io/serviceaccount/token' } }],
        contexts: [{ name: 'proxy', context: { cluster: 'proxy', user: 'pod' } }],
        'current-context': 'proxy',
      });
      const pod = controllerPod(objects);
      pod.volumes = [{ name: 'proxy', configMap: { name: 'api-proxy' } }];
      pod.containers[0].volumeMounts = [{ name: 'proxy', mountPath: '/etc/proxy' }];
      pod.containers[0].args.push('--kubeconfig=/etc/proxy/kubeconfig');
      return [configMap('api-proxy', { kubeconfig }), ...objects];
    },
  };
  return proxy;
}
