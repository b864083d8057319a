import { normalize } from 'node:path';
import PQueue from 'p-queue';
import { readManifestPath } from '../files/manifests.ts';
import { ExampleBackends } from './example-backends.ts';
import { watchTree } from './folder-watch.ts';
import { type MemoryApi, objectKey } from './memory-api.ts';
import { overlooked } from './overlooked.ts';

/** Keeps a MemoryApi equal to a folder of manifests. */
export class Folder {
  readonly #path: string;
  readonly #api: MemoryApi;
  readonly #backends = new ExampleBackends();
  readonly #loads = new PQueue({ concurrency: 1 });
  /** The `file:line` of each object that came from here. */
  #sources = new Map<string, string>();
  #unwatch = () => {};

  constructor(path: string, api: MemoryApi) {
    this.#path = normalize(path);
    this.#api = api;
  }

  sourceOf(key: string): string | undefined {
    return this.#sources.get(key);
  }

  /** Returns what could not be read. The objects of a file with an error stay as they were. */
  async #load(): Promise<string[]> {
    const { manifests, errors } = await readManifestPath(this.#path);
    const faults = [...errors, ...overlooked(manifests)];
    const sources = new Map<string, string>();
    const slices = await this.#backends.slicesFor(
      manifests.map(({ manifest }) => manifest),
      errors.length > 0,
    );
    for (const { manifest, source } of [...manifests, ...slices.map((slice) => ({ manifest: slice, source: '' }))]) {
      sources.set(objectKey(manifest), source);
      const error = this.#api.apply(manifest);
      if (error) faults.push(`${source}: ${error}`);
    }
    for (const [key, source] of this.#sources) {
      if (sources.has(key)) continue;
      if (errors.some((error) => concerns(error, source))) sources.set(key, source);
      else this.#api.delete(key);
    }
    this.#sources = sources;
    return faults;
  }

  /** Resolves after the first load. A fault is reported when it appears, and not at each later save. */
  async watch(onFault: (fault: string) => void): Promise<void> {
    let known = new Set<string>();
    const reload = () =>
      this.#loads.add(async () => {
        const faults = await this.#load();
        for (const fault of faults) if (!known.has(fault)) onFault(fault);
        known = new Set(faults);
      });
    this.#unwatch = watchTree(this.#path, reload, (error) => onFault(`${this.#path}: ${error.message}`));
    await reload();
  }

  stop(): void {
    this.#unwatch();
    this.#backends.stop();
  }
}

/** Whether an error is about the file of a `file:line`, or a folder above it. An example's slice has no file. */
function concerns(error: string, source: string): boolean {
  const place = /^(.*?)\/?(?::\d+)?: /.exec(error)?.[1];
  return source === '' || source.startsWith(`${place}:`) || source.startsWith(`${place}/`);
}
