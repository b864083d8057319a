import { setTimeout as sleep } from 'node:timers/promises';
import PQueue from 'p-queue';
import { secretData } from '../objects/data.ts';
import { idOf, type Manifest } from '../objects/manifest.ts';
import { checkKeyPair, type KeyPair, readCertificates } from '../pki/key-pair.ts';
import type { SecretState } from '../routing/world.ts';

const MISSING: SecretState = { problem: 'does not exist' };
const RETRY_MS = 1000;

interface Slot {
  state: SecretState;
  /** What served before the present pair, in case a gateway refuses that. */
  earlier: KeyPair | undefined;
  /** The watch has reported it since it became wanted. */
  watched: boolean;
}

export interface SecretStoreOptions {
  fetch(id: string): Promise<Manifest | undefined>;
  onChange(id: string): void;
}

/** Holds the Secrets that somebody has asked for, checked, and nothing at all of the others. */
export class SecretStore {
  readonly #options: SecretStoreOptions;
  readonly #slots = new Map<string, Slot>();
  readonly #fetches = new PQueue({ concurrency: 8 });
  #listed = false;

  constructor(options: SecretStoreOptions) {
    this.#options = options;
  }

  /** Until the first list is over, asking costs no request: the list will bring the Secret. */
  get(id: string): SecretState {
    const known = this.#slots.get(id);
    if (known) return known.state;
    const slot: Slot = { state: { pending: true }, earlier: undefined, watched: false };
    this.#slots.set(id, slot);
    if (this.#listed) void this.#fetch(id, slot);
    return slot.state;
  }

  /** Unlike `get`, this does not make a Secret wanted. */
  peek(id: string): SecretState | undefined {
    return this.#slots.get(id)?.state;
  }

  entries(): [string, SecretState][] {
    return [...this.#slots].map(([id, { state }]) => [id, state]);
  }

  release(id: string): void {
    this.#slots.delete(id);
  }

  clear(): void {
    this.#slots.clear();
  }

  put(manifest: Manifest): void {
    this.#observe(idOf(manifest.metadata), manifest);
  }

  delete(id: string): void {
    this.#observe(id, undefined);
  }

  endOfList(): void {
    this.#listed = true;
    for (const [id, slot] of this.#slots) if (slot.state.pending) this.#store(id, slot, undefined);
  }

  reject(id: string, message: string): void {
    const slot = this.#slots.get(id);
    if (!slot) return;
    slot.state = { ...(slot.earlier && { pair: slot.earlier }), problem: `was refused by a gateway: ${message}` };
    slot.earlier = undefined;
    this.#options.onChange(id);
  }

  #observe(id: string, manifest: Manifest | undefined): void {
    const slot = this.#slots.get(id);
    if (!slot) return;
    slot.watched = true;
    this.#store(id, slot, manifest);
  }

  async #fetch(id: string, slot: Slot): Promise<void> {
    const needed = () => this.#slots.get(id) === slot && !slot.watched;
    while (needed()) {
      try {
        const manifest = await this.#fetches.add(() => this.#options.fetch(id));
        if (needed()) this.#store(id, slot, manifest);
        return;
      } catch {
        await sleep(RETRY_MS, undefined, { ref: false });
      }
    }
  }

  #store(id: string, slot: Slot, manifest: Manifest | undefined): void {
    const serving = slot.state.pair;
    if (manifest) {
      const data = secretData(manifest);
      const checked = checkKeyPair(data['tls.crt'], data['tls.key']);
      const found = readCertificates(data['ca.crt'] ?? '');
      const authorities = found.length > 0 ? found : (slot.state.authorities ?? []);
      if ('problem' in checked) {
        slot.state = {
          authorities,
          ...(serving && { pair: serving }),
          problem: `cannot be served: ${checked.problem}`,
        };
      } else {
        if (checked.chain !== serving?.chain) slot.earlier = serving;
        slot.state = { authorities, pair: checked };
      }
    } else {
      slot.state = MISSING;
      slot.earlier = undefined;
    }
    this.#options.onChange(id);
  }
}
