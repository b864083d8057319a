import type { Logger } from 'pino';
import { type Manifest, secretData } from '../api/manifest.ts';
import { SAVED_CERTIFICATES_NAME } from '../api/names.ts';
import { credentialsIn } from '../features/authentication/providers/provider.ts';
import { MEMORY_MS } from '../inputs/clock.ts';
import type { Credentials, Inputs } from '../inputs/inputs.ts';
import { WorkQueue } from '../kube/work-queue.ts';
import { Collection, Readers } from '../model/collection.ts';
import { checkKeyPair, readCertificates } from '../pki/key-pair.ts';
import type { Api } from '../status/job.ts';
import { type GoodContent, readSavedContent, savedKeyOf } from './saved-certificates.ts';

const CONCURRENT_FETCHES = 8;

/** A Secret as the cluster has it now, checked. */
interface Content extends GoodContent {
  readonly version: string;
  readonly credentials: Credentials | undefined;
  /** Why it has no certificate that can be served. */
  readonly problem: string | undefined;
}

/** A Secret that something has read. */
interface Wanted {
  content: Content | 'missing' | undefined;
  /** Whether the watch has reported it since it became wanted. A fetch that ends later would be older. */
  watched: boolean;
  /** The last two good contents that this process has seen, newest first. */
  remembered: GoodContent[];
  /** Since when its content has been bad, as a `Date.now()`. */
  badSince: number | undefined;
}

interface SecretStoreOptions {
  readonly inputs: Inputs;
  readonly api: Api;
  readonly log: Logger;
  /** Has a change made when the next pass begins. */
  enqueue(update: () => void): void;
}

/** Fills `inputs.secrets` with the Secrets that something has read, and holds nothing at all of the others. */
export class SecretStore {
  /** The last good contents that serve in the place of broken ones. */
  readonly standIns = new Collection<GoodContent>();
  /** The values of the Secret in which the stand-ins are saved. */
  readonly saved = new Collection<string>();
  savedVersion: string | undefined;
  readonly #options: SecretStoreOptions;
  readonly #savedId: string;
  readonly #wanted = new Map<string, Wanted>();
  readonly #demandChanged = new Set<string>();
  readonly #states = new Readers();
  readonly #fetches: WorkQueue;
  #listed = false;

  constructor(options: SecretStoreOptions) {
    const { inputs, log } = options;
    this.#options = options;
    this.#savedId = `${inputs.installation.systemNamespace}/${SAVED_CERTIFICATES_NAME}`;
    const work = (id: string) => this.#fetch(id);
    this.#fetches = new WorkQueue({ purpose: 'read a Secret', concurrency: CONCURRENT_FETCHES, log, work });
    inputs.secrets.onDemand((id) => {
      if (this.#demandChanged.size === 0 && this.#listed) options.enqueue(() => {});
      this.#demandChanged.add(id);
    });
  }

  get loading(): boolean {
    return this.#fetches.size > 0;
  }

  wants(id: string): boolean {
    return this.#wanted.has(id) || id === this.#savedId;
  }

  /** The version under which a gateway's rejection of a Secret is recorded. */
  versionOf(id: string): string | undefined {
    const content = this.#wanted.get(id)?.content;
    return typeof content === 'object' ? content.version : undefined;
  }

  /** Takes in what the watch reports. Without a manifest, the Secret is gone. */
  take(id: string, manifest: Manifest | undefined): (() => void) | undefined {
    if (id === this.#savedId) {
      const values = new Map(Object.entries(manifest ? secretData(manifest) : {}));
      return () => {
        this.savedVersion = manifest?.metadata.resourceVersion;
        this.saved.replaceAll(values);
      };
    }
    const wanted = this.#wanted.get(id);
    if (!wanted) return undefined;
    const update = this.#pendingUpdate(id, wanted, manifest);
    wanted.watched = true;
    return update;
  }

  /** Until the first list is over, wanting a Secret costs no request, because the list will bring it. */
  endOfList(): void {
    this.#listed = true;
    for (const [id, wanted] of this.#wanted)
      if (!wanted.watched) this.#options.enqueue(this.#pendingUpdate(id, wanted, undefined));
  }

  /** Works out what can be served of each Secret for which something has changed. */
  *update(): Generator<void> {
    for (const id of this.#states.takeStale()) {
      const wanted = this.#wanted.get(id);
      // A late answer for an earlier demand says nothing about a Secret that is being loaded again.
      if (wanted?.content) this.#states.run(id, () => this.#publish(id, wanted));
      yield;
    }
  }

  /** Loads the Secrets that the pass has newly read, and lets go of those that nothing reads any more. */
  followDemand(): void {
    const { secrets } = this.#options.inputs;
    for (const id of this.#demandChanged) {
      if (!secrets.isRead(id)) {
        this.#wanted.delete(id);
        this.#states.dispose(id);
        this.standIns.set(id, undefined);
        secrets.set(id, undefined);
      } else if (!this.#wanted.has(id)) {
        this.#wanted.set(id, { content: undefined, watched: false, remembered: [], badSince: undefined });
        if (this.#listed) this.#fetches.add(id);
      }
    }
    this.#demandChanged.clear();
  }

  stop(): void {
    this.#fetches.stop();
  }

  async #fetch(id: string): Promise<void> {
    const wanted = this.#wanted.get(id);
    if (!wanted || wanted.watched) return;
    const manifest = await this.#options.api.fetchSecret(id);
    if (!wanted.watched) this.#options.enqueue(this.#pendingUpdate(id, wanted, manifest));
  }

  #pendingUpdate(id: string, wanted: Wanted, manifest: Manifest | undefined): () => void {
    const content = manifest ? check(manifest, this.#options.inputs) : 'missing';
    return () => {
      wanted.content = content;
      this.#states.invalidate(id);
    };
  }

  #publish(id: string, wanted: Wanted): void {
    const { inputs } = this.#options;
    const { content } = wanted;
    if (typeof content !== 'object') {
      wanted.remembered = [];
      this.standIns.set(id, undefined);
      inputs.secrets.set(id, { problem: 'does not exist' });
      return;
    }
    const rejection = inputs.rejection(`secret ${id}`);
    const rejected = rejection?.version === content.version ? rejection : undefined;
    const problem = rejected ? `was refused by a gateway: ${rejected.message}` : content.problem;
    if (rejected) wanted.remembered = wanted.remembered.filter(({ pair }) => pair?.chain !== content.pair?.chain);
    // A second rejection is that of the stand-in.
    const lastGood = problem && (rejected?.count ?? 0) < 2 ? this.#lastGood(id, wanted, content) : undefined;
    // A Secret that has only ever held a CA is good for as long as it has one.
    const isGood = !problem || (!rejected && !lastGood?.pair && content.authorities.length > 0);
    if (isGood) remember(wanted, content, this.standIns.peek(id));

    const standIn = isGood ? undefined : lastGood;
    const pair = problem ? standIn?.pair : content.pair;
    const authorities = content.authorities.length > 0 ? content.authorities : (standIn?.authorities ?? []);
    this.standIns.set(id, standIn);
    const { credentials } = content;
    inputs.secrets.set(id, {
      authorities,
      ...(pair && { pair }),
      ...(problem && { problem }),
      ...(credentials && { credentials }),
    });
  }

  /** What this process remembers counts for a minute, in which the leader saves it. After that the saved copy counts. */
  #lastGood(id: string, wanted: Wanted, content: Content): GoodContent | undefined {
    const { clock } = this.#options.inputs;
    wanted.badSince ??= clock.now;
    if (clock.hasPassed(wanted.badSince + MEMORY_MS)) wanted.remembered = [];
    const candidates = [...wanted.remembered, readSavedContent(this.saved.get(savedKeyOf(id)))].filter(
      (good) => good?.uid === content.uid && (!content.pair || good.pair?.chain !== content.pair.chain),
    );
    // A process that has seen only the broken content remembers its CA, which must not hide a saved certificate.
    return candidates.find((good) => good?.pair) ?? candidates[0];
  }
}

/** What served until now is kept too, because a gateway may yet reject the new content. */
function remember(wanted: Wanted, { uid, pair, authorities }: Content, standIn: GoodContent | undefined): void {
  const earlier = [standIn, ...wanted.remembered].find((each) => each && each.pair?.chain !== pair?.chain);
  wanted.remembered = [{ uid, pair, authorities }, ...(earlier ? [earlier] : [])];
  wanted.badSince = undefined;
}

function check(manifest: Manifest, { installation }: Inputs): Content {
  const data = secretData(manifest);
  const checked = checkKeyPair(data['tls.crt'], data['tls.key']);
  const isOperators = manifest.metadata.namespace === installation.systemNamespace;
  return {
    uid: manifest.metadata.uid ?? '',
    version: manifest.metadata.resourceVersion ?? '',
    pair: 'problem' in checked ? undefined : checked,
    problem: 'problem' in checked ? `cannot be served: ${checked.problem}` : undefined,
    // No tenant's CA is ever trusted, and a large bundle takes seconds to read.
    authorities: isOperators ? readCertificates(data['ca.crt'] ?? '') : [],
    credentials: credentialsIn(data, manifest.metadata.resourceVersion ?? ''),
  };
}
