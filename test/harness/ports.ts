import { randomInt } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:net';
import { LOOPBACK } from '../../src/cli/dev/local-stack.ts';
import { listen } from '../../src/controller/pod.ts';

const BLOCK = 8;
const TRIES = 20;

/**
 * Seven ports for an Envoy, below the ephemeral range so that no connection takes one first. An eighth stays open and
 * marks the block as this process's: two Envoys would share a port without complaint, and answer each other's requests.
 */
export async function reservePorts() {
  for (let attempt = 0; attempt < TRIES; attempt++) {
    const first = randomInt(1500, 3750) * BLOCK;
    const [marker, ...ports] = Array.from({ length: BLOCK }, (_, index) => first + index);
    if ((await open(marker))?.unref() && (await Promise.all(ports.map(isFree))).every(Boolean)) return ports;
  }
  throw new Error(`Found no free ports on ${LOOPBACK} in ${TRIES} tries`);
}

function open(port) {
  const server = createServer();
  return listen(server, { port, host: LOOPBACK }).then(
    () => server,
    () => undefined,
  );
}

async function isFree(port) {
  const server = await open(port);
  if (server) await once(server.close(), 'close');
  return server !== undefined;
}
