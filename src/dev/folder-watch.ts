import { type FSWatcher, readdirSync, statSync, watch } from 'node:fs';
import { dirname, join } from 'node:path';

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
