// Node never unloads a module. The X.509 library is large and is needed once in months, so it gets a thread that ends.
import { once } from 'node:events';
import { Worker } from 'node:worker_threads';
import type { Issuer } from './identity.ts';
import type { Issued } from './issue.ts';
import type { Order } from './issue-worker.ts';

async function inWorker(workerData: Order): Promise<Issued> {
  const [issued] = await once(new Worker(new URL('./issue-worker.js', import.meta.url), { workerData }), 'message');
  return issued;
}

export const WORKER_ISSUER: Issuer = {
  createAuthority: (authority) => inWorker({ authority }),
  issueCertificate: (signer, leaf) => inWorker({ signer, leaf }),
};
