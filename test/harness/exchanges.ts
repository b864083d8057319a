// One HTTP exchange, as both of its ends see it, in a form that is the same for HTTP/1.1 and HTTP/2.
import { once } from 'node:events';
import http from 'node:http';
import http2 from 'node:http2';
import { buffer } from 'node:stream/consumers';
import { serve } from './backend.ts';

const ROOMY = { maxHeaderSize: 1 << 20 };

/** Turns a flat list of names and values into fields such as `header accept`, each with all its values in order. */
function fields(kind, flat = []) {
  const all = {};
  for (let index = 0; index < flat.length; index += 2) {
    const key = `${kind} ${flat[index].toLowerCase()}`;
    if (!flat[index].startsWith(':')) all[key] = [...(all[key] ?? []), flat[index + 1]];
  }
  return all;
}

const flatten = (headers = {}) =>
  Object.entries(headers).flatMap(([name, values]) => [values].flat().flatMap((value) => [name, `${value}`]));

const capitals = (flat) => flat.filter((name, index) => index % 2 === 0 && name.startsWith('X-Mixed'));

/**
 * An application that gives `application.reply` to every request, and notes the request in `application.seen`. A reply
 * with `streamed` sends the rest of its body only after `application.resume()`.
 */
export async function startApplication(t, protocol) {
  const application = { protocol, reply: undefined, seen: undefined, resume: () => {} };
  const answer = async (request, response) => {
    if (request.headers['k-network-probe']) return response.end();
    const body = await buffer(request).catch(() => 'broken');
    application.seen = {
      method: request.method,
      target: request.url,
      host: request.headers.host ?? request.headers[':authority'],
      ...fields('header', request.rawHeaders),
      'header host': undefined,
      spelling: capitals(request.rawHeaders),
      body: body.toString('latin1'),
      ...fields('trailer', request.rawTrailers),
    };
    const { status, reason, headers, hints, chunks, streamed, trailers } = application.reply;
    for (const link of hints) response.writeEarlyHints({ link });
    response.sendDate = false;
    response.writeHead(status, ...(reason && protocol === 'HTTP/1.1' ? [reason] : []), headers);
    if (request.method === 'HEAD' || [204, 205, 304].includes(status)) return response.end();
    for (const [index, chunk] of chunks.entries()) {
      const resumed =
        streamed && index === 0 && new Promise((resolve) => Object.assign(application, { resume: resolve }));
      response.write(Buffer.from(chunk));
      await resumed;
    }
    if (trailers) response.addTrailers(trailers);
    response.end();
  };
  const server =
    protocol === 'HTTP/2' ? http2.createServer(answer) : http.createServer({ ...ROOMY, keepAliveTimeout: 0 }, answer);
  return Object.assign(application, await serve(t, server));
}

async function readBody(stream, onData) {
  const chunks = [];
  for await (const chunk of stream) {
    chunks.push(chunk);
    onData();
  }
  return Buffer.concat(chunks).toString('latin1');
}

async function overHttp1(port, host, { method, target, headers, chunks, trailers }, onData) {
  const framing = chunks.length > 0 && !headers['content-length'] ? { 'transfer-encoding': 'chunked' } : {};
  const request = http.request({
    ...ROOMY,
    host: '127.0.0.1',
    port,
    method,
    path: target,
    agent: false,
    signal: AbortSignal.timeout(20_000),
    headers: flatten({ host, ...headers, ...framing }),
  });
  const hints = [];
  request.on('information', ({ statusCode, headers }) => hints.push(`${statusCode} ${headers.link ?? ''}`));
  for (const chunk of chunks) request.write(Buffer.from(chunk));
  if (trailers) request.addTrailers(trailers);
  const [response] = await once(request.end(), 'response');
  return {
    status: response.statusCode,
    reason: response.statusMessage,
    hints,
    ...fields('header', response.rawHeaders),
    spelling: capitals(response.rawHeaders),
    body: await readBody(response, onData),
    ...fields('trailer', response.rawTrailers),
  };
}

async function overHttp2(port, host, { method, target, headers, chunks, trailers }, onData) {
  const session = http2.connect(`http://127.0.0.1:${port}`).on('error', () => {});
  try {
    const stream = session.request(
      { ':method': method, ':path': target, ':authority': host, ...headers },
      { endStream: chunks.length === 0, waitForTrailers: Boolean(trailers), signal: AbortSignal.timeout(20_000) },
    );
    const hints = [];
    let rawTrailers = [];
    stream.on('headers', (interim) => hints.push(`${interim[':status']} ${interim.link ?? ''}`));
    stream.on('wantTrailers', () => stream.sendTrailers(trailers));
    stream.on('trailers', (_headers, _flags, raw) => {
      rawTrailers = raw;
    });
    for (const chunk of chunks) stream.write(chunk);
    const reset = once(stream, 'close').then(() => [{ ':status': 'reset' }]);
    const [response, , raw] = await Promise.race([once(stream.end(), 'response'), reset]);
    return {
      status: response[':status'],
      hints,
      ...fields('header', raw),
      spelling: [],
      body: await readBody(stream, onData),
      ...fields('trailer', rawTrailers),
    };
  } finally {
    session.destroy();
  }
}

/** Resolves to what the application saw of the request, if anything, and to what the client saw of the reply. */
export async function exchange(application, { protocol, port, host }, request, reply) {
  Object.assign(application, { reply, seen: undefined });
  const send = protocol === 'HTTP/2' ? overHttp2 : overHttp1;
  const client = await send(port, host, request, () => application.resume()).catch((error) => ({
    status: error.code === 'ERR_HTTP2_STREAM_ERROR' ? 'reset' : error.message,
  }));
  return { application: application.seen, client };
}
