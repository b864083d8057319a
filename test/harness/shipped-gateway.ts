// The shipped bootstrap and arguments on the real Envoy. Only addresses and mount points are changed.

import { spawn } from 'node:child_process';
import { EventEmitter, once } from 'node:events';
import { mkdir, mkdtemp, rename, rm, symlink, writeFile } from 'node:fs/promises';
import { createServer } from 'node:http';
import { createSecureServer, type ServerHttp2Stream } from 'node:http2';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { create, toBinary } from '@bufbuild/protobuf';
import type { ExecutionContext } from 'ava';
import { parse } from 'yaml';
import { z } from 'zod';
import { findEnvoy } from '../../src/cli/dev/envoy.ts';
import { readManifestPath } from '../../src/cli/files/manifests.ts';
import { DeltaDiscoveryResponseSchema } from '../../src/generated/envoy/service/discovery/v3/discovery_pb.ts';
import type { Issued } from '../../src/pki/issue.ts';
import { serve } from './backend.ts';
import { testAuthority } from './certificates.ts';
import { grpcFrame } from './grpc.ts';
import { reservePorts } from './ports.ts';
import { waitFor } from './wait.ts';

export const CONTROLLER = 'net-portico-controller.knative-serving.svc';
const envoy = await findEnvoy();
export const authority = await testAuthority();
const { manifests } = await readManifestPath('config');
const shipped = (kind: string, name: string) =>
  manifests.find(({ manifest }) => manifest.kind === kind && manifest.metadata.name === name)?.manifest;
const files = z.record(z.string(), z.string()).parse(shipped('ConfigMap', 'portico-bootstrap')?.data);
const podSchema = z.object({ containers: z.tuple([z.object({ args: z.array(z.string()) })]) });
const [{ args }] = z
  .object({ template: z.object({ spec: podSchema }) })
  .parse(shipped('Deployment', 'portico-gateway')?.spec).template.spec.containers;

/** Replaces a volume's only file the way the kubelet does, by swapping a link. */
export async function project(volume: string, name: string, content: string): Promise<void> {
  await mkdir(volume, { recursive: true });
  const version = await mkdtemp(join(volume, '..version'));
  await writeFile(join(version, name), content);
  await symlink(version, join(volume, '..next'));
  await rename(join(volume, '..next'), join(volume, '..data'));
  await symlink(join('..data', name), join(volume, name)).catch(() => {});
}

function sendEmpty(stream: ServerHttp2Stream, type: string): void {
  const response = create(DeltaDiscoveryResponseSchema, { typeUrl: `type.googleapis.com/${type}`, nonce: type });
  stream.write(grpcFrame(toBinary(DeltaDiscoveryResponseSchema, response)));
}

interface Options {
  /** The certificate that the controller shows. */
  readonly controller?: Issued;
}

/** Starts a gateway, a controller that sends it nothing but empty lists, and a backend that answers nothing. */
export async function shippedGateway(t: ExecutionContext, { controller }: Options = {}) {
  const { certificate, key } = controller ?? (await authority.issue([CONTROLLER]));
  const xds = createSecureServer({ cert: certificate, key });
  const streams: { token: string | undefined; stream: ServerHttp2Stream; first: Buffer }[] = [];
  const arrivals = new EventEmitter();
  xds.on('stream', (stream, { authorization }) => {
    stream.on('error', () => {}).respond({ ':status': 200, 'content-type': 'application/grpc' });
    stream.once('data', (first: Buffer) =>
      arrivals.emit('stream', streams.push({ token: authorization, stream, first })),
    );
  });
  const backend = createServer();
  const { port: xdsPort } = await serve(t, xds);
  const { port: backendPort } = await serve(t, backend);
  const [adminPort, statusPort, publicPort] = await reservePorts();

  const root = await mkdtemp(join(tmpdir(), 'gateway-'));
  const local = (text: string) =>
    text
      .replaceAll('9901', `${adminPort}`)
      .replace(`${CONTROLLER}, port_value: 18000`, `localhost, port_value: ${xdsPort}`)
      .replace('"::", port_value: 9000, ipv4_compat: true', `127.0.0.1, port_value: ${statusPort}`)
      .replaceAll('/etc/portico', root);
  await mkdir(join(root, 'bootstrap'));
  for (const [name, text] of Object.entries(files)) {
    await writeFile(join(root, 'bootstrap', name), local(text));
  }
  await project(join(root, 'ca'), 'ca.crt', authority.certificate);
  await project(join(root, 'token'), 'token', 'first');

  // A copy of the status listener that leads to a backend stands in for the listeners that the controller sends.
  const { listeners, clusters } = parse(local(files['envoy.yaml'] ?? '')).static_resources;
  const standIn = JSON.stringify({ static_resources: { listeners, clusters: clusters.slice(1) } })
    .replaceAll(':"status"', ':"public"')
    .replaceAll('"admin"', '"svc.shop/cart"')
    .replace(`:${statusPort}}`, `:${publicPort}}`)
    .replace(`:${adminPort}}`, `:${backendPort}}`);
  const podArgs = args.map((arg) => local(arg).replace('$(POD_NAME)', 'gateway-1'));
  const child = spawn(envoy, [...podArgs, '--config-yaml', standIn], { stdio: ['ignore', 'ignore', 'pipe'] });
  child.stderr.on('data', (chunk) => t.log(`${chunk}`));
  const exited = once(child, 'close');
  t.teardown(async () => {
    child.kill('SIGKILL');
    await exited;
    await rm(root, { recursive: true });
  });

  const status = (path: string, method = 'GET') => fetch(`http://127.0.0.1:${statusPort}${path}`, { method });
  async function nextStream() {
    for (;;) {
      const next = streams.shift();
      if (next) return next;
      await Promise.race([once(arrivals, 'stream'), exited.then(() => Promise.reject(new Error('Envoy exited')))]);
    }
  }
  async function configure(stream: ServerHttp2Stream) {
    const asksForListeners = new Promise((resolve) =>
      stream.on('data', (chunk: Buffer) => chunk.includes('v3.Listener') && resolve(undefined)),
    );
    sendEmpty(stream, 'envoy.config.cluster.v3.Cluster');
    await asksForListeners;
    sendEmpty(stream, 'envoy.config.listener.v3.Listener');
    await waitFor('the gateway to be ready', async () => (await status('/ready')).ok, { intervalMs: 20 });
  }
  return { root, xds, backend, streams, adminPort, publicPort, status, nextStream, configure };
}
