// The thread that identity.ts starts. It issues one certificate, and ends.
import { parentPort, workerData } from 'node:worker_threads';
import {
  type AuthorityRequest,
  type CertificateRequest,
  createAuthority,
  type Issued,
  issueCertificate,
} from './issue.ts';

export type Order = { authority: AuthorityRequest } | { signer: Issued; leaf: CertificateRequest };

const order: Order = workerData;
const issued = 'authority' in order ? createAuthority(order.authority) : issueCertificate(order.signer, order.leaf);
parentPort?.postMessage(await issued);
