import { text as textOf } from 'node:stream/consumers';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { z } from 'zod';
import { type Manifest, manifestSchema, parseJson } from '../api/manifest.ts';
import { pathOf, type Resource } from '../api/names.ts';
import { type ClusterChoice, type Credentials, findCredentials } from './credentials.ts';
import { ApiError, type Deadline, hasStatus, type RequestOptions, Transport } from './transport.ts';

const MAX_PAGE_SIZE = 500;
/** A page is held in memory whole, and one object may have a megabyte. Pages aim at half of this limit. */
const MAX_PAGE_CHARACTERS = 4 * 1024 * 1024;
/** Node would hand over megabytes of a busy watch at once, and reading them would delay the Lease's renewal by seconds. */
const CHARACTERS_PER_TURN = 128 * 1024;

export interface Selection {
  readonly namespace?: string | undefined;
  readonly labelSelector?: string | undefined;
  readonly fieldSelector?: string | undefined;
}

interface Page {
  readonly items: Manifest[];
  readonly resourceVersion: string;
}

const pageSchema = z.object({
  metadata: z.object({ resourceVersion: z.string().default(''), continue: z.string().optional() }),
  items: z.array(z.custom<object>((item) => typeof item === 'object' && item !== null)).nullish(),
});

/** A client for the Kubernetes API, with a method for each of its verbs. */
export class KubeClient {
  readonly credentials: Credentials;
  readonly #transport: Transport;

  static async connect(choice: ClusterChoice = {}): Promise<KubeClient> {
    return new KubeClient(await findCredentials(choice));
  }

  constructor(credentials: Credentials) {
    this.credentials = credentials;
    this.#transport = new Transport(credentials);
  }

  async get(path: string, deadline?: Deadline): Promise<Manifest | undefined> {
    try {
      return manifestSchema.parse(await this.request('GET', path, deadline));
    } catch (error) {
      if (hasStatus(error, 404)) return undefined;
      throw error;
    }
  }

  async create(path: string, body: object, deadline?: Deadline): Promise<Manifest> {
    return manifestSchema.parse(await this.request('POST', path, { ...deadline, body }));
  }

  async replace(path: string, body: object, deadline?: Deadline): Promise<Manifest> {
    return manifestSchema.parse(await this.request('PUT', path, { ...deadline, body }));
  }

  /** Replaces the version that the object names, or creates the object if it names none. */
  save(
    resource: Resource,
    object: Pick<Manifest, 'metadata'> & Record<string, unknown>,
    deadline?: Deadline,
  ): Promise<Manifest> {
    const { namespace, name, resourceVersion } = object.metadata;
    const body = { apiVersion: resource.apiVersion, kind: resource.kind, ...object };
    if (resourceVersion) return this.replace(pathOf(resource, { namespace, name }), body, deadline);
    return this.create(pathOf(resource, { namespace }), body, deadline);
  }

  async patch(path: string, mergePatch: object, deadline?: Deadline): Promise<Manifest> {
    const options = { ...deadline, body: mergePatch, contentType: 'application/merge-patch+json' };
    return manifestSchema.parse(await this.request('PATCH', path, options));
  }

  /** An object that is already gone counts as deleted. */
  async delete(path: string, preconditions?: { uid?: string; resourceVersion?: string }): Promise<void> {
    try {
      await this.request('DELETE', path, { body: { apiVersion: 'v1', kind: 'DeleteOptions', preconditions } });
    } catch (error) {
      if (!hasStatus(error, 404)) throw error;
    }
  }

  async list(resource: Resource, selection: Selection = {}): Promise<Manifest[]> {
    const items: Manifest[] = [];
    for await (const page of this.pages(resource, selection)) items.push(...page.items);
    return items;
  }

  /** A kind that the cluster does not have counts as empty. */
  listIfKnown(resource: Resource, selection: Selection = {}): Promise<Manifest[]> {
    return this.list(resource, selection).catch((error) => (hasStatus(error, 404) ? [] : Promise.reject(error)));
  }

  /**
   * Yields one consistent snapshot, and throws 410 if the API server forgets it between two pages. The deadline is per
   * page. The API server limits a page only by its number of objects, so that number follows the objects' size.
   */
  async *pages(resource: Resource, options: Selection & Deadline & { pageSize?: number }): AsyncGenerator<Page> {
    const { apiVersion, kind } = resource;
    const maxLimit = options.pageSize ?? MAX_PAGE_SIZE;
    let limit = maxLimit;
    let token: string | undefined;
    for (;;) {
      const path = collectionPath(resource, options, { limit: String(limit), continue: token });
      const maxCharacters = limit > 1 ? MAX_PAGE_CHARACTERS : Number.POSITIVE_INFINITY;
      const text = await this.#transport.exchange('GET', path, options, (chunks) => textUpTo(maxCharacters, chunks));
      if (text === undefined) {
        limit = 1;
        continue;
      }
      const { metadata, items } = pageSchema.parse(parseJson(text) ?? malformed('GET', path));
      yield {
        items: (items ?? []).map((item) => manifestSchema.parse(Object.assign(item, { apiVersion, kind }))),
        resourceVersion: metadata.resourceVersion,
      };
      token = metadata.continue;
      if (!token) return;
      const fitting = Math.floor((limit * MAX_PAGE_CHARACTERS) / 2 / text.length);
      limit = Math.max(1, Math.min(fitting, limit * 4, maxLimit));
    }
  }

  /** Resolves to the answer, parsed if it is JSON and as text otherwise. */
  request(method: string, path: string, options: RequestOptions = {}): Promise<unknown> {
    return this.#transport.exchange(method, path, options, async (chunks, contentType) => {
      const text = await textOf(chunks);
      return parseJson(text) ?? (contentType.includes('json') ? malformed(method, path) : text);
    });
  }

  /** Hands over each line of a streamed answer, until it ends. If `onLine` throws, the request fails. */
  stream(path: string, deadline: Deadline, onLine: (line: string) => void): Promise<void> {
    return this.#transport.exchange('GET', path, deadline, async (chunks) => {
      let partial = '';
      let taken = 0;
      for await (const chunk of chunks) {
        const lines = chunk.split('\n');
        lines[0] = partial + lines[0];
        partial = lines.pop() ?? '';
        for (const line of lines) if (line) onLine(line);
        taken += chunk.length;
        if (taken < CHARACTERS_PER_TURN) continue;
        taken = 0;
        await nextTurn();
      }
    });
  }

  /** Fails the requests in flight, and all later ones. */
  close(): void {
    this.#transport.close();
  }
}

export function collectionPath(
  resource: Resource,
  { namespace, labelSelector, fieldSelector }: Selection,
  parameters: Record<string, string | undefined>,
): string {
  const query = new URLSearchParams();
  for (const [key, value] of Object.entries({ labelSelector, fieldSelector, ...parameters })) {
    if (value) query.set(key, value);
  }
  return `${pathOf(resource, { namespace })}?${query}`;
}

/** Resolves to the text of an answer, or abandons it and resolves to undefined if it is longer than allowed. */
async function textUpTo(maxCharacters: number, chunks: AsyncIterable<string>): Promise<string | undefined> {
  let text = '';
  for await (const chunk of chunks) {
    text += chunk;
    if (text.length > maxCharacters) return undefined;
  }
  return text;
}

function malformed(method: string, path: string): never {
  throw new ApiError(0, `${method} ${path}: the answer is not valid JSON`);
}
