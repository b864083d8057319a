import objectHash from 'object-hash';
import { DEFAULT_SETTINGS, parseSettings, type Settings } from '../settings/settings.ts';

type Data = Readonly<Record<string, string>>;

interface Good {
  readonly data: Data;
  readonly settings: Settings;
}

/** Keeps the last good settings in force. */
export class SettingsKeeper {
  errors: readonly string[] = [];
  warnings: readonly string[] = [];
  /** What the cluster's saved copy holds. */
  saved: Data | undefined;
  #inForce: Good | undefined;
  /** What to go back to, until a gateway has accepted the settings in force. */
  #earlier: Good | undefined;
  #changedAt = 0;

  get settings(): Settings {
    return this.#inForce?.settings ?? DEFAULT_SETTINGS;
  }

  /** The text of the settings in force, to be saved. */
  get data(): Data | undefined {
    return this.#inForce?.data;
  }

  put(data: Data): void {
    const { settings, errors, warnings } = parseSettings(data);
    this.errors = errors;
    this.warnings = warnings;
    if (!settings) return;
    if (objectHash(settings) !== objectHash(this.settings)) {
      this.#earlier = this.#inForce;
      this.#changedAt = performance.now();
    }
    this.#inForce = {
      settings,
      data: Object.fromEntries(Object.entries(data).filter(([key]) => !key.startsWith('_'))),
    };
  }

  /** Called once both ConfigMaps have been listed: the saved copy stands in for what this process never saw. */
  restore(): void {
    const settings = this.saved && parseSettings(this.saved).settings;
    const saved = settings && this.saved && { settings, data: this.saved };
    if (this.#inForce) this.#earlier = saved;
    else if (this.errors.length > 0) this.#inForce = saved;
    else this.put({});
  }

  /** A gateway has accepted what the settings made at this `performance.now()`, so a later refusal is not their fault. */
  confirm(acceptedUpTo: number): void {
    if (acceptedUpTo > this.#changedAt) this.#earlier = undefined;
  }

  /** Goes back one step, unless a gateway has accepted the settings in force. */
  reject(message: string): void {
    if (!this.#earlier || objectHash(this.#earlier.settings) === objectHash(this.settings)) return;
    this.errors = [`a gateway refused these settings: ${message}`];
    this.#inForce = this.#earlier;
    this.#earlier = undefined;
  }
}
