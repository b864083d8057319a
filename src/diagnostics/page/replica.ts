// Asks the replica that served the page.
import type { Question } from '../explain/question.ts';
import type { Explanation, RouteReport, StatusReport, TrafficReport } from '../reports.ts';
import { complaintAboutLength, describeDuration, queryOf } from '../wording.ts';
import { show } from './elements.ts';

const TIMEOUT_MS = 20_000;

export interface Answer {
  readonly question: Question;
  /** A text says what is wrong with the question. */
  readonly explanation: Explanation | string;
  readonly workMs: number;
}

export interface Snapshot {
  readonly status: StatusReport;
  readonly routes: readonly RouteReport[];
  /** The ETag of the routes, which changes with the table. */
  readonly version: string;
  /** When the oldest part of it arrived. */
  readonly takenAt: number;
  /** How long the replica worked on it. */
  readonly workMs: number;
}

/** The status 400 is an answer too, and says what is wrong with a question. */
async function ask(path: string, headers: Record<string, string> = {}): Promise<Response> {
  const response = await fetch(path, { headers, signal: AbortSignal.timeout(TIMEOUT_MS) }).catch(() => {
    throw new Error('the controller cannot be reached; see whether it, and any port-forward, still runs');
  });
  if (response.status <= 400) return response;
  const { error }: { error: string } = await response.json();
  throw new Error(error);
}

function workMsOf({ headers }: Response): number {
  return Number(headers.get('server-timing')?.split('dur=')[1] ?? 0);
}

export async function takeSnapshot(last: Snapshot | undefined): Promise<Snapshot> {
  const statusAnswer = await ask('status');
  const takenAt = Date.now();
  const status: StatusReport = await statusAnswer.json();
  const routesAnswer = await ask('routes', { 'if-none-match': last?.version ?? '' });
  const { routes }: Pick<Snapshot, 'routes'> = last && routesAnswer.status === 304 ? last : await routesAnswer.json();
  const version = routesAnswer.headers.get('etag') ?? '';
  return { status, routes, version, takenAt, workMs: workMsOf(statusAnswer) + workMsOf(routesAnswer) };
}

export async function readTraffic(): Promise<TrafficReport> {
  return (await ask('traffic')).json();
}

/** It rejects only if the replica gives no answer. */
export async function explain(question: Question): Promise<Answer> {
  const complaint = complaintAboutLength(question);
  if (complaint) return { question, explanation: complaint, workMs: 0 };
  const response = await ask(`explain?${queryOf(question)}`);
  const body = await response.json();
  return { question, explanation: response.ok ? body : body.error, workMs: workMsOf(response) };
}

// Refreshes the page, and says how old its data is.

const LEAST_REST_MS = 1000;
/** The controller answers on the thread that also serves the gateways, so the page takes at most a fifth of its time. */
const REST_FACTOR = 4;
const OLD_AFTER_MS = 4000;
const TICK_MS = 500;

export type Timing = Pick<Snapshot, 'takenAt' | 'workMs'>;

export function describeAge(ageMs: number): string {
  return ageMs < 120_000 ? `${Math.floor(ageMs / 1000)} s` : describeDuration(ageMs);
}

/** A browser holds back animation frames while its tab is hidden, so such a tab asks for nothing. */
export function repeatAfter(restMs: number, ask: () => void): void {
  setTimeout(() => requestAnimationFrame(ask), restMs);
}

export function keepFresh(refresh: () => Promise<Timing>): void {
  const openedAt = Date.now();
  let last: Timing | undefined;
  let failure: string | undefined;
  let isAsking = false;

  async function ask(): Promise<void> {
    isAsking = true;
    try {
      last = await refresh();
      failure = undefined;
    } catch (error) {
      failure = error instanceof Error ? error.message : String(error);
    }
    isAsking = false;
    showAge();
    repeatAfter(Math.max(LEAST_REST_MS, (last?.workMs ?? 0) * REST_FACTOR), ask);
  }

  function showAge(): void {
    const ageMs = Date.now() - (last?.takenAt ?? openedAt);
    const isOld = failure !== undefined || ageMs > OLD_AFTER_MS;
    const delay = isAsking
      ? 'waiting for the controller to answer'
      : 'answers take the controller long, so the page asks less often';
    show('age', last ? `Updated ${describeAge(ageMs)} ago` : 'No data yet');
    show('notice', isOld ? `Out of date: ${failure ?? delay}.` : '');
    document.body.classList.toggle('old', isOld);
  }

  setInterval(showAge, TICK_MS);
  void ask();
}
