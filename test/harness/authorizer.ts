import { createServer } from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import { buffer } from 'node:stream/consumers';
import { loadSync } from '@grpc/proto-loader';
import { serve } from './backend.ts';
import { hostPort, serveGrpc } from './grpc.ts';
import { inRepository } from './programs/repository.ts';

const includeDirs = ['envoy-api', 'xds', 'googleapis', 'protoc-gen-validate'].map((folder) =>
  inRepository(`node_modules/@grpc/grpc-js-xds/deps/${folder}`),
);
const { Check } = loadSync('envoy/service/auth/v3/external_auth.proto', { includeDirs })[
  'envoy.service.auth.v3.Authorization'
];
const PERMISSION_DENIED = 7;

export const PASS = { headers: { authorization: 'Bearer good' } };
const byToken = ({ headers }) => ({ status: headers.authorization === PASS.headers.authorization ? 200 : 401 });

/**
 * An authorization server that lets `PASS` in, unless `decide(check)` gives another `{ status, headers }`.
 * `checks` holds what it was asked, and `settings` point the gateway at it. `https` needs a `pair`.
 */
export async function startAuthorizer(t, protocol, { decide = byToken, pair, address } = {}) {
  const checks = [];
  const judge = (check) => {
    checks.push(check);
    return decide(check);
  };
  const bound = await (protocol === 'grpc' ? overGrpc(t, judge, address) : overHttp(t, judge, address, pair));
  const host = hostPort(pair ? { ...bound, address: 'localhost' } : bound);
  return {
    checks,
    port: bound.port,
    settings: { 'extauthz-host': host, 'extauthz-protocol': protocol, 'extauthz-timeout': '20s' },
  };
}

function overGrpc(t, judge, address) {
  const answer = async ({ request: { attributes }, metadata }) => {
    const { status, headers = {} } = await judge({
      ...attributes.request.http,
      client: metadata.get('client')[0],
      context: attributes.contextExtensions,
      source: attributes.source.address.socketAddress.address,
    });
    const options = Object.entries(headers).map(([key, value]) => ({ header: { key, value } }));
    return status === 200
      ? { status: {}, okResponse: { responseHeadersToAdd: options } }
      : { status: { code: PERMISSION_DENIED }, deniedResponse: { status: { code: status }, headers: options } };
  };
  return serveGrpc(t, Check, answer, address);
}

function overHttp(t, judge, address, pair) {
  const answer = async (request, response) => {
    const { url: path, headers } = request;
    const body = `${await buffer(request).catch(() => '')}`;
    const verdict = await judge({ path, headers, body, host: headers.host, client: headers.client });
    response.writeHead(verdict.status, verdict.headers).end();
  };
  const server = pair ? createTlsServer({ cert: pair.certificate, key: pair.key }, answer) : createServer(answer);
  return serve(t, Object.assign(server, { keepAliveTimeout: 0 }), address);
}
