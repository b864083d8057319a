import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { rmSync } from 'node:fs';
import { createServer } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { parentPort, Worker, workerData } from 'node:worker_threads';
import type { ExecutionContext } from 'ava';

/**
 * The socket file of a server that answers with `flood`. It has its own thread, so it sends on while the test's is busy.
 * A new TCP connection's window would be too small for a flood.
 */
export async function floodServer(t: ExecutionContext, flood: string): Promise<string> {
  const socketPath = join(tmpdir(), randomUUID());
  const worker = new Worker(new URL(import.meta.url), { workerData: { flood, socketPath } });
  t.teardown(() => worker.terminate().then(() => rmSync(socketPath, { force: true })));
  await once(worker, 'message');
  return socketPath;
}

if (workerData?.flood) {
  const server = createServer((_, response) => response.end(workerData.flood));
  server.listen(workerData.socketPath, () => parentPort?.postMessage('listening'));
}
