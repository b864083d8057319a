// Single requests through a testbed's gateway.
import { once } from 'node:events';
import { get } from 'node:http';
import { text } from 'node:stream/consumers';
import { connect } from 'node:tls';
import type { Testbed } from './testbed.ts';
import { type App, mount, ownHost, type RequestTarget } from './workload.ts';

const TIMEOUT_MS = 30_000;

async function send({ origin }: Testbed, { host, path }: RequestTarget, headers: Record<string, string>) {
  const request = get(origin + path, { headers: { host, ...headers }, signal: AbortSignal.timeout(TIMEOUT_MS) });
  const [response] = await once(request, 'response');
  return { status: response.statusCode, body: await text(response) };
}

/** Returns the address of the backend that answered. */
export async function fetchThrough(bed: Testbed, target: RequestTarget, headers = {}): Promise<string> {
  const { status, body } = await send(bed, target, { ...bed.credentials, ...headers });
  if (status !== 200) throw new Error(`${target.host}${target.path} gave ${status} ${body}`);
  return body;
}

/** A Ready that comes before the route, the policy or the certificate is served must not count as speed. */
export async function requireServed(bed: Testbed, app: App): Promise<void> {
  const target = bed.contender.hasMounts ? mount(app) : ownHost(app);
  await fetchThrough(bed, target);
  if (bed.shape.hasPolicy) {
    const { status } = await send(bed, target, {});
    if (status !== 401) throw new Error(`${target.host}${target.path} gave ${status} to a request without a token`);
  }
  if (bed.shape.hasCertificate) {
    const socket = connect({
      host: bed.gateway.address,
      port: bed.httpsPort,
      servername: ownHost(app).host,
      ca: bed.ca,
    });
    await once(socket, 'secureConnect', { signal: AbortSignal.timeout(TIMEOUT_MS) });
    socket.destroy();
  }
}
