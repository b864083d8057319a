import { createReadStream } from 'node:fs';
import { readdir, realpath, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { getSystemErrorMap } from 'node:util';
import { getBOMEncoding } from '@exodus/bytes/encoding-lite.js';
import { z } from 'zod';
import { idOf, type Manifest, manifestSchema } from '../../api/manifest.ts';
import { parseDocuments } from './documents.ts';

export const MAX_FILE_BYTES = 64 * 1024 * 1024;

const MANIFEST_FILE = /\.(ya?ml|json)$/i;
const HIDDEN_OR_BACKUP = /^[.#~]|~$|_(BACKUP|BASE|LOCAL|REMOTE)_\d+\./;
const CLUSTER_SCOPED =
  /^(Namespace|Node|PersistentVolume|CustomResourceDefinition|APIService|Cluster[A-Z]\w*|\w+Class|\w+WebhookConfiguration)$/;

const NOT_AN_OBJECT = 'not a Kubernetes object; one has apiVersion, kind and metadata.name';
const EXPECTED: Record<string, string> = {
  string: 'text',
  object: 'a map',
  record: 'a map',
  array: 'a list',
  number: 'a number',
};

export interface SourcedManifest {
  readonly manifest: Manifest;
  readonly file: string;
  /** `file:line` */
  readonly source: string;
}

/** The manifests that could be read, and a message for each that could not. One bad document hides no other. */
export interface ManifestSet {
  readonly manifests: SourcedManifest[];
  readonly errors: string[];
  /** The files and folders that the errors are about. */
  readonly failedPaths: string[];
}

const listSchema = z.object({
  apiVersion: z.string().optional(),
  kind: z.string().endsWith('List'),
  items: z.array(z.unknown()).nullable(),
});

export function readManifests(content: string | Buffer, source: string): ManifestSet {
  const found: ManifestSet = { manifests: [], errors: [], failedPaths: [] };
  collect(Buffer.from(content), source, found);
  return placed(found, 'default');
}

/** Reads a file, or the YAML and JSON files below a folder in the order of their names. */
export function readManifestPath(path: string): Promise<ManifestSet> {
  return readManifestPaths([path]);
}

/** `-` is standard input. `namespace` is for the objects that name none. */
export async function readManifestPaths(paths: readonly string[], namespace = 'default'): Promise<ManifestSet> {
  const found: ManifestSet = { manifests: [], errors: [], failedPaths: [] };
  const visited = new Set<string>();

  async function visit(entry: string, named: boolean): Promise<void> {
    const wanted = named || MANIFEST_FILE.test(entry);
    let folder = false;
    try {
      const stats = await stat(entry);
      folder = stats.isDirectory();
      if (folder) {
        const real = await realpath(entry);
        if (visited.has(real)) return;
        visited.add(real);
        for (const name of (await readdir(entry)).sort()) {
          if (!HIDDEN_OR_BACKUP.test(name)) await visit(join(entry, name), false);
        }
      } else if (named || (wanted && stats.isFile())) {
        collect(await readBounded(createReadStream(entry)), entry, found);
      }
    } catch (error) {
      if (wanted || folder) fail(found, entry, `cannot be read: ${systemReason(error)}`);
    }
  }

  for (const path of paths) {
    if (path === '-') collect(await readBounded(process.stdin), 'stdin', found);
    else await visit(path, true);
  }
  return placed(found, namespace);
}

/** Reading stops just past the size limit, because the size of a pipe cannot be known in advance. */
async function readBounded(stream: AsyncIterable<Buffer>): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of stream) {
    chunks.push(chunk);
    size += chunk.length;
    if (size > MAX_FILE_BYTES) break;
  }
  return Buffer.concat(chunks);
}

function systemReason(error: unknown): string {
  if (!(error instanceof Error)) return String(error);
  const [, description = error.message] = ('errno' in error && getSystemErrorMap().get(Number(error.errno))) || [];
  return description;
}

function fail({ errors, failedPaths }: ManifestSet, path: string, message: string, source = path): void {
  errors.push(`${source}: ${message}`);
  failedPaths.push(path);
}

function collect(bytes: Buffer, file: string, found: ManifestSet): void {
  if (bytes.length > MAX_FILE_BYTES) {
    fail(found, file, `larger than the limit of ${MAX_FILE_BYTES / 2 ** 20} MiB; split it into several files`);
    return;
  }
  let text: string;
  try {
    text = new TextDecoder(getBOMEncoding(bytes) ?? 'utf-8', { fatal: true }).decode(bytes);
  } catch {
    fail(found, file, 'neither UTF-8 nor UTF-16 text; save it as UTF-8');
    return;
  }

  // Files that were joined with `cat` have byte order marks in the middle.
  for (const document of parseDocuments(text.replace(/^\uFEFF/gm, '').replace(/\r\n?/g, '\n'))) {
    if ('error' in document) {
      fail(found, file, document.error, `${file}:${document.line}`);
      continue;
    }
    const add = (value: unknown, defaults: object): void => {
      const source = `${file}:${document.lineOf(value) ?? document.line}`;
      const list = listSchema.safeParse(value).data;
      if (value === null) return;
      if (Array.isArray(value)) for (const item of value) add(item, {});
      else if (list) {
        // The API leaves the kind out of a typed list's items.
        const itemType = list.kind === 'List' ? {} : { apiVersion: list.apiVersion, kind: list.kind.slice(0, -4) };
        for (const item of list.items ?? []) add(item, itemType);
      } else {
        const manifest = typeof value === 'object' ? toManifest({ ...defaults, ...value }) : NOT_AN_OBJECT;
        if (typeof manifest === 'string') fail(found, file, manifest, source);
        else found.manifests.push({ manifest, file, source });
      }
    };
    add(document.value, {});
  }
}

function toManifest(value: object): Manifest | string {
  const { data, error } = manifestSchema.safeParse(value, {
    error: (issue) => {
      if (issue.code !== 'invalid_type') return undefined;
      if (issue.input === undefined) return 'is missing';
      return `must be ${EXPECTED[issue.expected] ?? issue.expected}`;
    },
  });
  if (!data) return error.issues.map(({ path, message }) => `${z.core.toDotPath(path)} ${message}`).join('; ');
  if (!data.metadata.name) return 'metadata.name is empty';
  return data;
}

/** Gives each object its namespace, and keeps the first of two that then have one name. */
function placed(found: ManifestSet, namespace: string): ManifestSet {
  const sources = new Map<string, string>();
  const unique: SourcedManifest[] = [];
  for (const { manifest, file, source } of found.manifests) {
    const { apiVersion, kind, metadata } = manifest;
    if (CLUSTER_SCOPED.test(kind)) delete metadata.namespace;
    else metadata.namespace ||= namespace;
    const name = `${kind} "${idOf(metadata)}"`;
    const group = apiVersion.slice(0, apiVersion.indexOf('/') + 1);
    const first = sources.get(group + name);
    if (first) {
      fail(found, file, `${name} is already defined at ${first}; remove or rename one`, source);
    } else {
      sources.set(group + name, source);
      unique.push({ manifest, file, source });
    }
  }
  return { ...found, manifests: unique };
}
