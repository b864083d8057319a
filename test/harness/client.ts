import { once } from 'node:events';
import http from 'node:http';
import https from 'node:https';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import WebSocket from 'ws';
import { hostAndPort } from './cluster/network.ts';

/** Splits a URL without normalising it, so that its host and path go out exactly as written. */
function parts(url) {
  const [, scheme, host, path] = /^(\w+):\/\/([^/]+)(.*)$/.exec(url);
  return {
    secure: scheme.endsWith('s') && scheme !== 'ws',
    host,
    servername: host.replace(/\.?(:\d+)?$/, ''),
    path: path || '/',
  };
}

/** Sends one request for `url` to a gateway at `{ address, http, https }`. `json` is the body, if it parses. */
export async function send(gateway, url, { headers, body, ...options } = {}) {
  const { secure, host, servername, path } = parts(url);
  const request = (secure ? https : http).request({
    host: gateway.address,
    port: secure ? gateway.https : gateway.http,
    path,
    servername,
    agent: false,
    signal: AbortSignal.timeout(30_000),
    headers: { host, ...headers },
    ...options,
  });
  const [response] = await once(request.end(body), 'response');
  const certificate = response.socket.getPeerX509Certificate?.();
  const content = await text(response);
  const isJson = response.headers['content-type'] === 'application/json' && options.method !== 'HEAD';
  const json = isJson ? JSON.parse(content) : undefined;
  return {
    status: response.statusCode,
    headers: response.headers,
    trailers: response.trailers,
    body: content,
    json,
    certificate,
  };
}

/** Like `send`, but resolves to the name of the backend that answers, or else to the status. */
export async function reach(gateway, url, options) {
  const { json, status } = await send(gateway, url, options);
  return json?.backend ?? status;
}

/** Opens a WebSocket to a test backend. `echo(text)` resolves to what that backend saw. */
export async function openWebSocket(t, gateway, url, options = {}) {
  const { secure, host, servername, path } = parts(url);
  const target = `${secure ? 'wss' : 'ws'}://${hostAndPort(gateway.address, secure ? gateway.https : gateway.http)}`;
  const socket = new WebSocket(target + path, { servername, ...options, headers: { host, ...options.headers } });
  t.teardown(() => socket.terminate());
  await once(socket, 'open');
  socket.on('error', () => {});
  return {
    async echo(message) {
      await new Promise((resolve, reject) => socket.send(message, (error) => (error ? reject(error) : resolve())));
      const [reply] = await once(socket, 'message', { signal: AbortSignal.timeout(10_000) });
      return JSON.parse(reply);
    },
    close: () => socket.terminate(),
  };
}

/** Repeats `request` from a few clients, for three minutes at most. `stop()` resolves to the count and the failures. */
export function steadyLoad(request, { clients = 4, pauseMs = 5 } = {}) {
  const outcome = { sent: 0, failures: [] };
  let deadline = Date.now() + 180_000;
  const loops = Array.from({ length: clients }, async () => {
    while (Date.now() < deadline) {
      const { status, body } = await request().catch((error) => ({ status: error.code, body: error.message }));
      outcome.sent++;
      if (status !== 200) outcome.failures.push(`${status} ${body}`);
      await sleep(pauseMs);
    }
  });
  return {
    async stop() {
      deadline = 0;
      await Promise.all(loops);
      return outcome;
    },
  };
}
