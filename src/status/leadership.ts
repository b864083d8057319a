import { Topic } from '../inputs/reader.ts';

/** Whether this replica holds the Lease, and so may write. Everything that writes asks here. */
export class Leadership {
  readonly #topic = new Topic();
  #election: { readonly leading: boolean } = { leading: false };

  /** The election is asked each time, because a process that was frozen may get here before it hears of its loss. */
  get leading(): boolean {
    this.#topic.read();
    return this.#election.leading;
  }

  /** Called whenever the outcome of the election has changed. */
  follow(election: { readonly leading: boolean }): void {
    this.#election = election;
    this.#topic.changed();
  }
}
