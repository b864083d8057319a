// The question and the search live in the fragment of the page's address. A fragment is never sent, so a long one
// cannot keep the page from loading.
import type { Question } from '../explain/question.ts';
import type { RouteReport } from '../reports.ts';
import { complaintAboutLength, listenerOf, queryOf, questionIn } from '../wording.ts';

export interface Address {
  readonly question: Question;
  readonly search: string;
  /** Whether cluster-local routes are listed. */
  readonly local: boolean;
  /** Whether only the routes that serve outsiders without any check are listed. */
  readonly unprotected: boolean;
}

/** Addresses get shared, and browsers keep a history of them. */
const CREDENTIAL = /^\s*(authorization|proxy-authorization|cookie)\s*:/i;

export function readAddress(): Address {
  const fields = new URLSearchParams(location.hash.slice(1));
  return {
    question: questionIn(fields),
    search: fields.get('search') ?? '',
    local: fields.has('local'),
    unprotected: fields.has('unprotected'),
  };
}

export function linkTo({ question, search, local, unprotected }: Address): string {
  const headers = question.headers.filter((line) => !CREDENTIAL.test(line));
  const fields = complaintAboutLength(question) ? new URLSearchParams() : queryOf({ ...question, headers });
  if (search) fields.set('search', search);
  if (local) fields.set('local', 'true');
  if (unprotected) fields.set('unprotected', 'true');
  return `#${fields}`;
}

/** A request that the route takes. */
export function questionFor(route: RouteReport): Question {
  return {
    url: route.url.replace('//*', '//any-host'),
    headers: Object.entries(route.headers).map(([name, value]) => `${name}: ${value}`),
    listener: listenerOf(route),
  };
}
