import { watch } from 'node:fs';
import { stat } from 'node:fs/promises';
import { dirname } from 'node:path';
import PQueue from 'p-queue';
import { readManifestPath } from '../files/manifests.ts';
import { ExampleBackends } from './example-backends.ts';
import { type MemoryApi, objectKey } from './memory-api.ts';

/** An editor saves in several steps. */
const SETTLE_MS = 60;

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
    this.#path = path;
    this.#api = api;
  }

  sourceOf(key: string): string | undefined {
    return this.#sources.get(key);
  }

  /** Returns what could not be read. The objects of a file with an error stay as they were. */
  async load(): Promise<string[]> {
    const { manifests, errors } = await readManifestPath(this.#path);
    const faults = [...errors];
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
      const file = source.replace(/:\d+$/, '');
      if (errors.some((error) => error.startsWith(file))) sources.set(key, source);
      else this.#api.delete(key);
    }
    this.#sources = sources;
    return faults;
  }

  async watch(onLoad: (errors: string[]) => void): Promise<void> {
    // A file is watched through its folder, because saving often replaces it.
    const recursive = (await stat(this.#path)).isDirectory();
    let timer: NodeJS.Timeout | undefined;
    const watcher = watch(recursive ? this.#path : dirname(this.#path), { recursive }, () => {
      clearTimeout(timer);
      timer = setTimeout(() => this.#loads.add(async () => onLoad(await this.load())), SETTLE_MS);
    });
    watcher.on('error', (error) => onLoad([`${this.#path}: ${error.message}`]));
    this.#unwatch = () => {
      clearTimeout(timer);
      watcher.close();
    };
  }

  stop(): void {
    this.#unwatch();
    this.#backends.stop();
  }
}
