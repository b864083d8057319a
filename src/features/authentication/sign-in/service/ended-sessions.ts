// The record of sign-outs, which all pods share in a ConfigMap. Each entry ends the sessions that began no later than
// its time, among those that its key covers:
//
//   USER.SESSION   one session
//   USER           one user's sessions
//   all            everybody's
//
// A record that is full folds its oldest entries into a wider one. So it may end a session too many, and never forgets
// one. A user who signs out again and again reaches the limit for one user first, and ends only sessions of their own.
import { hash } from 'node:crypto';
import { EventEmitter, once } from 'node:events';
import type { Logger } from 'pino';
import { configMapData, groupBy, type Manifest } from '../../../../api/manifest.ts';
import { WorkQueue } from '../../../../kube/work-queue.ts';
import type { Session } from './cookies.ts';

const EVERYBODY = 'all';
const LIMITS = { perUser: 50, total: 5000 };
const NEVER = Number.MAX_SAFE_INTEGER;

/** The times are those of `Date.now()`. After `neededUntil`, the sessions that it covers have ended by their age. */
interface Entry {
  readonly key: string;
  readonly beganBy: number;
  readonly neededUntil: number;
}

/** A record that is made anew cannot know who has signed out, so it ends every session from before. */
export function newRecord(now: number): Record<string, string> {
  return written([{ key: EVERYBODY, beganBy: now, neededUntil: NEVER }]);
}

function written(entries: readonly Entry[]): Record<string, string> {
  return Object.fromEntries(entries.map(({ key, beganBy, neededUntil }) => [key, `${beganBy} ${neededUntil}`]));
}

/** An entry that cannot be read ends what it covers. */
function read(data: Readonly<Record<string, string>>): Entry[] {
  return Object.entries(data).map(([key, value]) => {
    const [, beganBy = NEVER, neededUntil = NEVER] = /^(\d+) (\d+)$/.exec(value) ?? [];
    return { key, beganBy: Number(beganBy), neededUntil: Number(neededUntil) };
  });
}

function userKey({ issuer, claims }: Session): string {
  return hash('sha256', `${issuer} ${claims.sub}`).slice(0, 12);
}

/** Keeps the `limit` newest entries. The others become one entry for `key`, together with any that it has. */
function folded(entries: readonly Entry[], key: string, limit: number): Entry[] {
  const narrower = entries.filter((entry) => entry.key !== key).sort((a, b) => b.beganBy - a.beganBy);
  const merged = [...entries.filter((entry) => entry.key === key), ...narrower.splice(limit)];
  if (merged.length === 0) return narrower;
  const latest = (field: 'beganBy' | 'neededUntil') => Math.max(...merged.map((entry) => entry[field]));
  return [...narrower, { key, beganBy: latest('beganBy'), neededUntil: latest('neededUntil') }];
}

function bounded(entries: readonly Entry[], now: number): Entry[] {
  const needed = entries.filter(({ neededUntil }) => neededUntil > now);
  const byUser = groupBy(needed, ({ key }) => key.replace(/\..*/, ''));
  const withinUsers = [...byUser].flatMap(([user, own]) => folded(own, user, LIMITS.perUser));
  return folded(withinUsers, EVERYBODY, LIMITS.total);
}

export class EndedSessions {
  readonly #now: () => number;
  readonly #writes: WorkQueue;
  readonly #events = new EventEmitter().setMaxListeners(0);
  #configMap: Manifest | undefined;
  #recorded = new Map<string, Entry>();
  /** This pod's sign-outs that the ConfigMap does not have yet. */
  #unsaved: Entry[] = [];

  constructor(save: (configMap: Manifest) => Promise<unknown>, now: () => number, log: Logger) {
    this.#now = now;
    const work = async () => {
      if (!this.#configMap) throw new Error('the record does not exist');
      const saved = this.#unsaved;
      await save({ ...this.#configMap, data: written(bounded([...this.#recorded.values(), ...saved], now())) });
      for (const entry of saved) if (!this.#recorded.has(entry.key)) this.#recorded.set(entry.key, entry);
      this.#unsaved = this.#unsaved.filter((entry) => !saved.includes(entry));
      this.#events.emit('saved');
    };
    this.#writes = new WorkQueue({ purpose: 'record a sign-out', concurrency: 1, log, work });
  }

  /** Without the record nobody knows which sessions have ended, so none may be renewed. */
  get isKnown(): boolean {
    return this.#configMap !== undefined;
  }

  follow(configMap: Manifest | undefined): void {
    this.#configMap = configMap;
    this.#recorded = new Map(read(configMap ? configMapData(configMap) : {}).map((entry) => [entry.key, entry]));
  }

  has(session: Session): boolean {
    const user = userKey(session);
    const keys = [EVERYBODY, user, `${user}.${session.id}`];
    const entries = [
      ...keys.flatMap((key) => this.#recorded.get(key) ?? []),
      ...this.#unsaved.filter(({ key }) => keys.includes(key)),
    ];
    return entries.some(({ beganBy }) => session.beganAt <= beganBy);
  }

  /** The end holds in this pod at once. Saving it is tried until it succeeds, and then this resolves. */
  async add(session: Session): Promise<void> {
    if (this.has(session)) return;
    const entry = { key: `${userKey(session)}.${session.id}`, beganBy: session.beganAt, neededUntil: session.endsAt };
    this.#unsaved = bounded([...this.#unsaved, entry], this.#now());
    this.#writes.add('');
    while (this.#unsaved.includes(entry)) await once(this.#events, 'saved');
  }

  stop(): void {
    this.#writes.stop();
  }
}
