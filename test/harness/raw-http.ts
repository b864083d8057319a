// For requests and answers that Node's own HTTP client would not send, or would hide.
import { once } from 'node:events';
import { connect as connectHttp2 } from 'node:http2';
import { connect } from 'node:net';
import { text } from 'node:stream/consumers';
import { eventually } from './wait.ts';

/** A connection to a gateway's external HTTP port. `received` grows, and `closed` resolves at its end. */
export function rawConnection(t, gateway) {
  const socket = connect(gateway.ports.http, '127.0.0.1').on('error', () => {});
  t.teardown(() => socket.destroy());
  const connection = {
    received: '',
    closed: new Promise((resolve) => socket.on('close', resolve)),
    write: (data) => socket.write(data),
    until: (pattern) => eventually(`an answer with ${pattern}`, () => pattern.test(connection.received)),
  };
  socket.on('data', (chunk) => {
    connection.received += chunk;
  });
  return connection;
}

/** An HTTP/2 connection to a gateway's external HTTP port. */
export function http2Connection(t, gateway, options = {}) {
  const session = connectHttp2(`http://127.0.0.1:${gateway.ports.http}`, options).on('error', () => {});
  t.teardown(() => session.destroy());
  return session;
}

export async function http2Get(session, headers) {
  const stream = session.request(headers);
  const [answer] = await once(stream, 'response');
  return { status: answer[':status'], headers: answer, body: await text(stream) };
}
