// Asks the replica that served the page.
import type { Question } from '../explain/question.ts';
import type { Explanation, RouteReport, StatusReport, TrafficReport } from '../reports.ts';
import { complaintAboutLength, queryOf } from '../wording.ts';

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
