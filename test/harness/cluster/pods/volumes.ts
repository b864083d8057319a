import { mkdirSync, mkdtempSync, renameSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import type { V1Pod, V1ServiceAccountTokenProjection, V1Volume, V1VolumeProjection } from '@kubernetes/client-node';
import { z } from 'zod';
import type { KubeClient } from '../../../../src/kube/client.ts';
import { downwardValue } from './downward-api.ts';
import type { Mount } from './root.ts';
import { readSource, type Sources } from './sources.ts';

type Files = [path: string, content: Buffer][];

const tokenSchema = z.object({ status: z.object({ token: z.string() }) });

/** One pod's volumes, as folders. */
export class Volumes {
  readonly #folder: string;
  readonly #client: KubeClient;
  readonly #sources: Sources;
  readonly #published = new Map<string, { files: Files; version: string }>();
  readonly #tokens = new Map<string, { token: string; renewAt: number }>();

  constructor(folder: string, client: KubeClient, sources: Sources) {
    this.#folder = folder;
    this.#client = client;
    this.#sources = sources;
  }

  /** Brings every volume up to date. Throws if one cannot be filled. */
  async refresh(pod: V1Pod): Promise<void> {
    for (const volume of pod.spec?.volumes ?? []) {
      mkdirSync(join(this.#folder, volume.name), { recursive: true });
      if (volume.emptyDir) continue;
      const files = await Promise.all(projectionsOf(volume).map((projection) => this.#project(projection, pod)));
      this.#publish(volume.name, files.flat());
    }
  }

  mountsOf(pod: V1Pod, containerName: string): Mount[] {
    const container = pod.spec?.containers.find(({ name }) => name === containerName);
    return (container?.volumeMounts ?? []).map(({ name, mountPath, subPath = '', readOnly = false }) => {
      const source = join(this.#folder, name, subPath);
      const projected = this.#published.has(name);
      if (!projected) mkdirSync(source, { recursive: true });
      return { source, target: mountPath, readOnly: readOnly || projected };
    });
  }

  async #project(
    { configMap, secret, downwardAPI, serviceAccountToken }: V1VolumeProjection,
    pod: V1Pod,
  ): Promise<Files> {
    const namespace = pod.metadata?.namespace;
    if (configMap) return readSource(this.#sources, { ...configMap, kind: 'ConfigMap', namespace });
    if (secret) return readSource(this.#sources, { ...secret, kind: 'Secret', namespace });
    if (downwardAPI) return (downwardAPI.items ?? []).map((item) => [item.path, Buffer.from(downwardValue(item, pod))]);
    if (serviceAccountToken)
      return [[serviceAccountToken.path, Buffer.from(await this.#token(serviceAccountToken, pod))]];
    throw new Error('The local cluster has only configMap, secret, downwardAPI, projected and emptyDir volumes');
  }

  async #token(projection: V1ServiceAccountTokenProjection, { metadata, spec }: V1Pod): Promise<string> {
    const key = JSON.stringify(projection);
    const held = this.#tokens.get(key);
    if (held && Date.now() < held.renewAt) return held.token;
    const { audience, expirationSeconds = 3600 } = projection;
    const boundObjectRef = { apiVersion: 'v1', kind: 'Pod', name: metadata?.name, uid: metadata?.uid };
    const body = { spec: { audiences: audience ? [audience] : [], expirationSeconds, boundObjectRef } };
    const path = `/api/v1/namespaces/${metadata?.namespace}/serviceaccounts/${spec?.serviceAccountName}/token`;
    const { token } = tokenSchema.parse(await this.#client.request('POST', path, { body })).status;
    this.#tokens.set(key, { token, renewAt: Date.now() + expirationSeconds * 1000 * 0.8 });
    return token;
  }

  /** A kubelet's layout, which programs rely on: each file leads through `..data`, and one rename changes them all. */
  #publish(name: string, files: Files): void {
    const previous = this.#published.get(name);
    if (isDeepStrictEqual(previous?.files, files)) return;
    const folder = join(this.#folder, name);
    const version = mkdtempSync(join(folder, '..version-'));
    for (const [path, content] of files) {
      mkdirSync(dirname(join(version, path)), { recursive: true });
      writeFileSync(join(version, path), content);
    }
    symlinkSync(basename(version), join(folder, '..data_tmp'));
    renameSync(join(folder, '..data_tmp'), join(folder, '..data'));
    const [before, after] = [topLevel(previous?.files ?? []), topLevel(files)];
    for (const entry of after) if (!before.has(entry)) symlinkSync(join('..data', entry), join(folder, entry));
    for (const entry of before) if (!after.has(entry)) rmSync(join(folder, entry), { force: true });
    if (previous) rmSync(previous.version, { recursive: true });
    this.#published.set(name, { files, version });
  }
}

function projectionsOf({ projected, configMap, secret, downwardAPI }: V1Volume): V1VolumeProjection[] {
  return projected?.sources ?? [{ configMap, downwardAPI, secret: secret && { ...secret, name: secret.secretName } }];
}

function topLevel(files: Files): Set<string> {
  return new Set(files.map(([path]) => path.replace(/\/.*/, '')));
}
