import { type FSWatcher, readdirSync, realpathSync, statSync, watch } from 'node:fs';
import { dirname, join, normalize } from 'node:path';
import PQueue from 'p-queue';
import type { Logger } from 'pino';
import { readManifestPath } from '../files/manifests.ts';
import { ExampleBackends } from './example-backends.ts';
import { type MemoryApi, objectKey } from './memory-api.ts';
import { overlooked, unreadSettings } from './overlooked.ts';

/** Keeps a MemoryApi equal to a folder of manifests. It logs a fault or a warning once, and not at each later save. */
export class Folder {
  /** What is wrong with the files now. */
  faults: readonly string[] = [];
  /** What the files hold now that is probably a mistake. */
  warnings: readonly string[] = [];
  readonly #path: string;
  readonly #api: MemoryApi;
  readonly #log: Logger;
  readonly #backends = new ExampleBackends();
  readonly #loads = new PQueue({ concurrency: 1 });
  /** The file of each object that came from here. */
  #files = new Map<string, string>();
  #unwatch = () => {};

  constructor(path: string, api: MemoryApi, log: Logger) {
    this.#path = normalize(path);
    this.#api = api;
    this.#log = log;
  }

  /** Resolves after the first load. */
  async watch(): Promise<void> {
    const onError = ({ message }: Error) => this.#log.error(`${this.#path}: ${message}`);
    this.#unwatch = watchTree(this.#path, () => this.reload(), onError);
    await this.reload();
  }

  reload(): Promise<void> {
    return this.#loads.add(async () => {
      const { faults, warnings } = await this.#load();
      for (const warning of warnings) if (!this.warnings.includes(warning)) this.#log.warn(warning);
      for (const fault of faults) if (!this.faults.includes(fault)) this.#log.error(fault);
      this.faults = faults;
      this.warnings = warnings;
    });
  }

  stop(): void {
    this.#unwatch();
    this.#backends.stop();
  }

  /** The objects of a file with an error stay as they were. */
  async #load(): Promise<{ faults: string[]; warnings: string[] }> {
    const { manifests, errors, failedPaths } = await readManifestPath(this.#path);
    const meanwhile = 'Until then, what cannot be read stays as it last was.';
    const faults = new Set([...errors.map((error) => `${error}. ${meanwhile}`), ...overlooked(manifests)]);
    const files = new Map<string, string>();
    for (const { manifest, file, source } of [...manifests, ...(await this.#backends.slicesFor(manifests))]) {
      files.set(objectKey(manifest), file);
      const error = this.#api.apply(manifest);
      if (error) faults.add(`${source}: ${error}`);
    }
    for (const [key, file] of this.#files) {
      if (files.has(key)) continue;
      if (failedPaths.some((path) => isWithin(file, path))) files.set(key, file);
      else {
        this.#api.delete(key);
        this.#backends.close(key);
      }
    }
    this.#files = files;
    return { faults: [...faults], warnings: unreadSettings(manifests) };
  }
}

function isWithin(file: string, path: string): boolean {
  return file === path || file.startsWith(join(path, '/'));
}

/** An editor saves in several steps. */
const SETTLE_MS = 60;

/**
 * Watches each folder below a path, and whatever a symbolic link leads to. Node's own recursive watch follows files on
 * Linux, and so loses one that an editor replaces. Returns the function that stops it.
 */
function watchTree(path: string, onChange: () => void, onError: (error: Error) => void): () => void {
  /** The watchers by the real path, so that a loop of links ends. */
  let watchers = new Map<string, FSWatcher>();
  let timer: NodeJS.Timeout | undefined;
  const changed = () => {
    clearTimeout(timer);
    timer = setTimeout(() => {
      renew();
      onChange();
    }, SETTLE_MS);
  };
  const add = (place: string, deep: boolean) => {
    try {
      const real = realpathSync(place);
      if (watchers.has(real)) return;
      watchers.set(real, watch(real, changed).on('error', onError));
      for (const entry of deep && statSync(real).isDirectory() ? readdirSync(real, { withFileTypes: true }) : []) {
        const leadsOn = entry.isDirectory() || entry.isSymbolicLink();
        if (leadsOn && !entry.name.startsWith('.')) add(join(real, entry.name), true);
      }
    } catch (error) {
      // A folder that has just gone is reported by its parent.
      if (error instanceof Error && !('code' in error && error.code === 'ENOENT')) onError(error);
    }
  };
  const renew = () => {
    const stale = watchers;
    watchers = new Map();
    add(path, true);
    // A file, or a folder that a checkout has taken away for a moment, is watched through its parent.
    if (!statSync(path, { throwIfNoEntry: false })?.isDirectory()) add(dirname(path), false);
    for (const watcher of stale.values()) watcher.close();
  };
  renew();
  return () => {
    clearTimeout(timer);
    for (const watcher of watchers.values()) watcher.close();
  };
}
