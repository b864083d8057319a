import { type FSWatcher, readdirSync, statSync, watch } from 'node:fs';
import { dirname, join, normalize } from 'node:path';
import PQueue from 'p-queue';
import type { Manifest } from '../../api/manifest.ts';
import { readManifestPath } from '../files/manifests.ts';
import { ExampleBackends } from './example-backends.ts';
import { type MemoryApi, objectKey } from './memory-api.ts';
import { overlooked } from './overlooked.ts';
import { unreadSettings } from './unread-settings.ts';

/** Keeps a MemoryApi equal to a folder of manifests. */
export class Folder {
  readonly #path: string;
  readonly #api: MemoryApi;
  readonly #backends = new ExampleBackends();
  readonly #loads = new PQueue({ concurrency: 1 });
  /** The `file:line` of each object that came from here. */
  #sources = new Map<string, string>();
  #loadFaults = new Set<string>();
  #unreadable: { key: string; manifest: Manifest | undefined; error: string }[] = [];
  #unwatch = () => {};
  /** What the files hold now that is probably a mistake. */
  warnings: readonly string[] = [];

  constructor(path: string, api: MemoryApi) {
    this.#path = normalize(path);
    this.#api = api;
  }

  /** What is wrong with the files now. */
  get faults(): string[] {
    const unreadable = this.#unreadable
      .filter(({ key, manifest }) => this.#api.get(key) === manifest)
      .map(({ key, error }) => `${this.#sources.get(key)}: ${error}`);
    return [...new Set([...this.#loadFaults, ...unreadable])];
  }

  /**
   * The first load comes before the reconciler, which only then finds out which objects it cannot read. Each of these
   * counts as a fault until it is replaced or removed. Returns their messages.
   */
  noteUnreadable(errors: ReadonlyMap<string, string>): string[] {
    this.#unreadable = [...errors].map(([key, error]) => ({ key, manifest: this.#api.get(key), error }));
    return this.faults.filter((fault) => !this.#loadFaults.has(fault));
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
    this.warnings = unreadSettings(manifests);
    return faults;
  }

  /** Resolves after the first load. A fault or a warning is reported when it appears, and not at each later save. */
  async watch(onFault: (fault: string) => void, onWarning: (warning: string) => void): Promise<void> {
    const reload = () =>
      this.#loads.add(async () => {
        const warned = this.warnings;
        const faults = await this.#load();
        for (const warning of this.warnings) if (!warned.includes(warning)) onWarning(warning);
        for (const fault of faults) if (!this.#loadFaults.has(fault)) onFault(fault);
        this.#loadFaults = new Set(faults);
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

/** An editor saves in several steps. */
const SETTLE_MS = 60;

/**
 * Watches each folder below a path. Node's own recursive watch follows files on Linux, and so loses one that an editor
 * replaces. Returns the function that stops it.
 */
export function watchTree(path: string, onChange: () => void, onError: (error: Error) => void): () => void {
  let watchers: FSWatcher[] = [];
  let timer: NodeJS.Timeout | undefined;
  const changed = () => {
    clearTimeout(timer);
    timer = setTimeout(() => {
      renew();
      onChange();
    }, SETTLE_MS);
  };
  const add = (folder: string, deep: boolean) => {
    try {
      watchers.push(watch(folder, changed).on('error', onError));
      for (const entry of deep ? readdirSync(folder, { withFileTypes: true }) : []) {
        if (entry.isDirectory() && !entry.name.startsWith('.')) add(join(folder, entry.name), true);
      }
    } catch (error) {
      // A folder that has just gone is reported by its parent.
      if (error instanceof Error && !('code' in error && error.code === 'ENOENT')) onError(error);
    }
  };
  const renew = () => {
    const stale = watchers;
    watchers = [];
    // A file, or a folder that a checkout has taken away for a moment, is watched through its parent.
    const isFolder = statSync(path, { throwIfNoEntry: false })?.isDirectory() ?? false;
    add(isFolder ? path : dirname(path), isFolder);
    for (const watcher of stale) watcher.close();
  };
  renew();
  return () => {
    clearTimeout(timer);
    for (const watcher of watchers) watcher.close();
  };
}
