// What the reader has unfolded, and where they are on the page. The browser's tab keeps it across a reload.
import { button } from './elements.ts';

const STORAGE_KEY = 'net-portico';
const BATCH = 50;

interface Saved {
  readonly branches?: [string, boolean][];
  readonly lengths?: [string, number][];
  readonly scrollY?: number;
  /** The id or the key of the element that had the focus. */
  readonly focus?: string;
}

export class Reader {
  readonly #saved: Saved = JSON.parse(sessionStorage.getItem(STORAGE_KEY) ?? '{}');
  readonly #branches = new Map(this.#saved.branches);
  readonly #lengths = new Map(this.#saved.lengths);
  readonly #redraw: () => void;

  constructor(redraw: () => void) {
    this.#redraw = redraw;
  }

  /** A branch stays as it was first drawn until the reader toggles it, however the table changes around it. */
  isOpen(key: string, atFirst: boolean): boolean {
    const open = this.#branches.get(key) ?? atFirst;
    this.#branches.set(key, open);
    return open;
  }

  toggle(key: string): void {
    this.#branches.set(key, !this.#branches.get(key));
    this.#redraw();
  }

  forget(keyPrefix: string): void {
    for (const known of [this.#branches, this.#lengths]) {
      for (const key of known.keys()) if (key.startsWith(keyPrefix)) known.delete(key);
    }
  }

  /** Returns the start of a list, and a button if there is more, so that drawing costs the same on any cluster. */
  someOf<T>(key: string, items: readonly T[], atFirst = BATCH): { shown: T[]; more?: HTMLElement } {
    const length = this.#lengths.get(key) ?? atFirst;
    const shown = items.slice(0, length);
    if (items.length <= length) return { shown };
    const more = button(`more ${key}`, '', `Show more (${(items.length - length).toLocaleString('en')} left)`, () => {
      const entries = () => Array.from(document.querySelectorAll<HTMLElement>('[data-key][tabindex]'));
      const earlier = new Set(entries());
      this.#lengths.set(key, length + BATCH);
      this.#redraw();
      entries()
        .find((each) => !earlier.has(each))
        ?.focus();
    });
    return { shown, more };
  }

  save(): void {
    const focused = document.activeElement;
    const focus = focused instanceof HTMLElement ? focused.id || focused.dataset.key : undefined;
    const saved: Saved = { branches: [...this.#branches], lengths: [...this.#lengths], scrollY, focus };
    sessionStorage.setItem(STORAGE_KEY, JSON.stringify(saved));
  }

  /** The browser cannot do this itself, as the page is still empty when it has loaded. */
  returnToPlace(): void {
    const { scrollY: top, focus } = this.#saved;
    if (top) scrollTo({ top });
    if (!focus) return;
    const name = CSS.escape(focus);
    document.querySelector<HTMLElement>(`#${name}, :is(a, button)[data-key=${name}]`)?.focus({ preventScroll: true });
  }
}
