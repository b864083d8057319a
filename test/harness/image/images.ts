// The images of the real node. No registry is asked: the Dockerfile is built on a stand-in for the official Node.js
// image, and the other stand-ins are made from the programs that the local cluster runs.
import { existsSync } from 'node:fs';
import { mkdir, mkdtemp, rename, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { z } from 'zod';
import { cacheDirectory, ENVOY_VERSION } from '../../../src/cli/dev/envoy.ts';
import { cached, digestOf } from '../programs/cache.ts';
import type { Programs } from '../programs/programs.ts';
import { inRepository } from '../programs/repository.ts';
import { run } from '../programs/run.ts';
import { fetchTool } from '../programs/tools.ts';

/** Serving asks no registry about a name in `dev.local`. */
export const IMAGES = {
  portico: 'dev.local/net-portico:test',
  node: 'dev.local/node:24',
  knative: 'dev.local/knative:test',
  pause: 'dev.local/pause:test',
  envoy: `docker.io/envoyproxy/envoy:v${ENVOY_VERSION}`,
};

export const archivesSchema = z.object({
  portico: z.string(),
  knative: z.string(),
  pause: z.string(),
  envoy: z.string(),
});
/** The file that holds each image. */
export type Archives = z.infer<typeof archivesSchema>;

type Buildah = (...args: string[]) => Promise<string>;

interface StandIn {
  readonly image: string;
  /** Files and folders of this machine, each with its place in the image. */
  readonly files: readonly (readonly [string, string])[];
  /** Flags for `buildah config`. */
  readonly config: readonly string[];
}

/** With `rebuild` off, the Dockerfile is built only if no earlier run has left its image. */
export async function buildImages(programs: Programs, { rebuild }: { rebuild: boolean }): Promise<Archives> {
  const storage = await mkdtemp(join(tmpdir(), 'portico-images-'));
  // Each call has a mount namespace of its own, so that a failure leaves nothing mounted.
  const store = [`--root=${storage}/root`, `--runroot=${storage}/run`, '--storage-driver=overlay'];
  const buildah: Buildah = (...args) =>
    run(['unshare', '--mount', 'buildah', ...store, ...args], { env: { ...process.env, TMPDIR: storage } });
  try {
    const { node, knative, pause, envoy } = await standIns(programs);
    const portico = join(cacheDirectory(), 'net-portico-image.tar');
    if (rebuild || !existsSync(portico)) {
      await buildah('pull', '--quiet', `docker-archive:${await archiveOf(node, buildah)}`);
      await buildDockerfile(buildah, portico);
    }
    return {
      portico,
      knative: await archiveOf(knative, buildah),
      pause: await archiveOf(pause, buildah),
      envoy: await archiveOf(envoy, buildah),
    };
  } finally {
    await rm(storage, { recursive: true, force: true });
  }
}

async function standIns({ envoy, knativeFolder = '' }: Programs) {
  const nodePrefix = dirname(dirname(await fetchTool('node')));
  const components = ['activator', 'autoscaler', 'controller', 'queue', 'webhook'];
  return {
    // This OpenSSL would look for its settings in the folder where it was installed, which only root may enter.
    node: {
      image: IMAGES.node,
      files: [[nodePrefix, '/usr/local']],
      config: ['--env=OPENSSL_CONF=/usr/local/ssl/openssl.cnf'],
    },
    // Like the official image, this one runs as root unless the pod names another user.
    envoy: { image: IMAGES.envoy, files: [[envoy, '/usr/local/bin/envoy']], config: ['--entrypoint=["envoy"]'] },
    pause: { image: IMAGES.pause, files: [], config: ['--user=65535', '--entrypoint=["sleep", "infinity"]'] },
    // One image holds all of Serving. Only the queue proxy's container cannot be given a command.
    knative: {
      image: IMAGES.knative,
      files: components.map((name) => [join(knativeFolder, name), `/ko-app/${name}`] as const),
      config: ['--user=65532', '--entrypoint=["/ko-app/queue"]'],
    },
  } satisfies Record<string, StandIn>;
}

async function archiveOf(standIn: StandIn, buildah: Buildah): Promise<string> {
  const { image, files, config } = standIn;
  const folder = await cached(`image-${digestOf(standIn)}`, async (filled) => {
    const debian = await debianRoot();
    console.error(`Making the image ${image}, once`);
    await mkdir(filled);
    const container = (await buildah('from', 'scratch')).trim();
    await buildah('add', container, debian, '/');
    for (const [source, target] of files) await buildah('copy', container, source, target);
    await buildah('config', '--env=PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin', ...config, container);
    await buildah('commit', '--rm', container, `docker-archive:${filled}/image.tar:${image}`);
  });
  return join(folder, 'image.tar');
}

/** The packages are only unpacked, which takes a fraction of the time that installing them would. */
async function debianRoot(): Promise<string> {
  const flags = [
    '--variant=extract',
    '--include=base-files,base-passwd,bash,coreutils,dash,grep,libstdc++6',
    '--extract-hook=cp "$1/usr/share/base-passwd/passwd.master" "$1/etc/passwd"',
    'bookworm',
  ];
  const folder = await cached(`debian-${digestOf(flags)}`, async (filled) => {
    console.error('Fetching a minimal Debian, once');
    await mkdir(filled);
    await run(['unshare', '--mount', 'mmdebstrap', '--quiet', ...flags, join(filled, 'root.tar')]);
  });
  return join(folder, 'root.tar');
}

async function buildDockerfile(buildah: Buildah, archive: string): Promise<void> {
  console.error('Building the Dockerfile');
  const flags = ['--network=host', '--isolation=chroot', '--pull-never', `--build-arg=NODE_IMAGE=${IMAGES.node}`];
  await buildah('build', ...flags, ...(await npmVolumes()), `--tag=${IMAGES.portico}`, inRepository());
  const partial = `${archive}.partial-${process.pid}`;
  await buildah('push', IMAGES.portico, `docker-archive:${partial}:${IMAGES.portico}`);
  await rename(partial, archive);
}

/** Lends the build this machine's npm cache, registry and certificate authorities. None of them enters the image. */
async function npmVolumes(): Promise<string[]> {
  const setting = async (name: string) => (await run(['npm', 'config', 'get', name])).trim();
  const cache = await setting('cache');
  const authorities = process.env.NODE_EXTRA_CA_CERTS;
  const lines = [`registry=${await setting('registry')}`, 'prefer-offline=true', 'audit=false'];
  if (authorities) lines.push('cafile=/root/authorities.pem');
  const folder = await cached(`npmrc-${digestOf(lines)}`, async (filled) => {
    await mkdir(filled);
    await writeFile(join(filled, 'npmrc'), lines.join('\n'));
  });
  await mkdir(cache, { recursive: true });
  const volumes = [`${cache}:/root/.npm`, `${folder}/npmrc:/root/.npmrc:ro`];
  if (authorities) volumes.push(`${authorities}:/root/authorities.pem:ro`);
  return volumes.map((volume) => `--volume=${volume}`);
}
