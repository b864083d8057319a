import { EventEmitter, once } from 'node:events';
import { createServer, type IncomingHttpHeaders, type ServerResponse } from 'node:http';
import { text } from 'node:stream/consumers';
import type { ExecutionContext } from 'ava';
import { pino } from 'pino';
import { KubeClient } from '../../src/kube/client.ts';
import { serve } from './backend.ts';

export const silentLog = pino({ level: 'silent' });

export interface Call {
  readonly method: string;
  readonly path: string;
  readonly query: Record<string, string>;
  readonly headers: IncomingHttpHeaders;
  readonly body: string;
  readonly clientPort: number | undefined;
  readonly response: ServerResponse;
  reply(status: number, body: unknown, headers?: Record<string, string>): void;
}

/** An API server whose every answer the test gives: from `handle`, or by taking the calls one by one with `next`. */
export async function scriptedApi(t: ExecutionContext, handle?: (call: Call) => void) {
  const calls: Call[] = [];
  const arrivals = new EventEmitter();
  let taken = 0;
  const server = createServer(async (request, response) => {
    const { pathname, searchParams } = new URL(request.url ?? '', 'http://api');
    const call: Call = {
      method: request.method ?? '',
      path: pathname,
      query: Object.fromEntries(searchParams),
      headers: request.headers,
      clientPort: request.socket.remotePort,
      body: await text(request).catch(() => ''),
      response,
      reply(status, body, headers) {
        response.writeHead(status, { 'content-type': 'application/json', ...headers }).end(JSON.stringify(body));
      },
    };
    calls.push(call);
    handle?.(call);
    arrivals.emit('call');
  });
  const { port } = await serve(t, server);
  const url = `http://127.0.0.1:${port}`;
  const client = new KubeClient({ server: url, load: async () => ({}) });
  t.teardown(() => client.close());

  async function next(): Promise<Call> {
    for (;;) {
      const call = calls[taken];
      if (call && ++taken) return call;
      await once(arrivals, 'call');
    }
  }
  return { url, client, calls, next };
}
