// Joins the address, the form and the replica's answers, and draws the page from them.
import type { Question } from '../explain/question.ts';
import type { RouteReport } from '../reports.ts';
import { counted, isUnprotected } from '../wording.ts';
import { type Address, linkTo, questionFor, readAddress } from './address.ts';
import { button, element, find, show } from './elements.ts';
import { drawAnswer, focusAnswer } from './explanation.ts';
import { drawProblems } from './problems.ts';
import { Reader } from './reader.ts';
import { type Answer, explain, keepFresh, type Snapshot, type Timing, takeSnapshot } from './replica.ts';
import { routesMatching } from './search.ts';
import { countGateways, drawCertificates, drawGateways } from './status.ts';
import { Traffic } from './traffic.ts';
import { drawTree, MATCHES } from './tree.ts';

const fields = {
  url: find('#url', HTMLInputElement),
  headers: find('#headers', HTMLTextAreaElement),
  from: find('#from', HTMLInputElement),
  listener: find('#listener', HTMLSelectElement),
  search: find('#search', HTMLInputElement),
  local: find('#local', HTMLInputElement),
  unprotected: find('#unprotected', HTMLInputElement),
};
const reader = new Reader(draw);
const traffic = new Traffic(draw);

/** The fields that a click or a link has filled. They belong to its URL, and are emptied when the reader edits that. */
const prefilled = new Set<HTMLTextAreaElement | HTMLSelectElement>();

let address = readAddress();
let snapshot: Snapshot | undefined;
let answer: Answer | undefined;

function draw(): void {
  showAnswer();
  if (!snapshot) return;
  const { status } = snapshot;
  const overview = [
    counted(status.kingresses, 'KIngress', 'KIngresses'),
    `${status.notReady.length.toLocaleString('en')} not Ready`,
    countGateways(status),
    `${status.replica}${status.leader ? ' (leader)' : ''}`,
  ];
  show('overview', overview.join(' · '));
  show('problems', ...drawProblems(snapshot, traffic, reader));
  showRoutes(snapshot);
  show('traffic', ...traffic.draw(reader, searchFor));
  show('gateways', ...drawGateways(status));
  show('certificates', ...drawCertificates(status, reader));
}

function showAnswer(): void {
  const { question } = address;
  const surroundings = { address, status: snapshot?.status, traffic };
  if (answer?.question === question) show('explanation', ...drawAnswer(answer, surroundings));
  else show('explanation', question.url ? element('p', 'quiet', 'Waiting for the controller…') : '');
}

function showRoutes({ routes }: Snapshot): void {
  const search = address.search.trim();
  const matching = routesMatching(search, routes).filter((route) => !address.unprotected || isUnprotected(route));
  const shown = matching.filter(({ visibility }) => address.local || visibility === 'ExternalIP');
  const hidden = matching.length - shown.length;
  show('count', `${shown.length.toLocaleString('en')} of ${counted(routes.length, 'route')}`);

  const reveal = button('reveal', '', 'Show', () => {
    fields.local.click();
    fields.local.focus();
  });
  const note = `The filter hides ${counted(hidden, 'cluster-local match', 'cluster-local matches')}. `;
  show('hidden', hidden > 0 && (search || shown.length === 0) ? element('p', '', note, reveal) : '');

  const onPick = (route: RouteReport) => {
    ask(questionFor(route));
    fillForm();
    focusAnswer();
  };
  const options = { reader, search, traffic, showsExposure: address.unprotected, onPick };
  const none = `No ${address.unprotected ? 'unprotected ' : ''}route ${search ? 'matches' : 'is served'}.`;
  if (shown.length > 0) show('routes', drawTree(shown, options));
  else show('routes', hidden > 0 ? '' : element('p', 'quiet', none));
}

async function updateAnswer(): Promise<void> {
  const next = address.question.url ? await explain(address.question) : undefined;
  // The reader may have asked something else meanwhile.
  if (!next || next.question === address.question) answer = next;
}

/** The question is asked again each time, so that its answer is never older than the rest of the page. */
async function refresh(): Promise<Timing> {
  const next = await takeSnapshot(snapshot);
  await updateAnswer();
  const isFirst = !snapshot;
  snapshot = next;
  draw();
  if (isFirst) reader.returnToPlace();
  return { takenAt: next.takenAt, workMs: next.workMs + (answer?.workMs ?? 0) };
}

function setAddress(next: Address): void {
  if (next.search !== address.search) reader.forget(MATCHES);
  address = next;
  draw();
}

function goTo(next: Address): void {
  setAddress(next);
  // If this fails, the next refresh asks again, and the notice tells of its failure.
  updateAnswer().then(showAnswer, () => {});
}

/** Each new question is an entry of the browser's history. */
function ask(question: Question): void {
  const next = { ...address, question };
  if (linkTo(next) !== linkTo(address)) history.pushState(null, '', linkTo(next));
  goTo(next);
}

function filter(): void {
  const { search, local, unprotected } = fields;
  setAddress({ ...address, search: search.value, local: local.checked, unprotected: unprotected.checked });
  history.replaceState(null, '', linkTo(address));
}

function searchFor(service: string): void {
  fields.search.value = service;
  filter();
  fields.search.focus();
}

function fillForm(): void {
  const { question, search, local, unprotected } = address;
  fields.url.value = question.url;
  fields.headers.value = question.headers.join('\n');
  fields.from.value = question.from ?? '';
  fields.listener.value = question.listener ?? '';
  fields.search.value = search;
  fields.local.checked = local;
  fields.unprotected.checked = unprotected;
  prefilled.add(fields.headers).add(fields.listener);
  fitHeaders();
}

function fitHeaders(): void {
  fields.headers.rows = fields.headers.value.split('\n').length;
}

find('#explain', HTMLFormElement).addEventListener('submit', (event) => {
  event.preventDefault();
  const headers = fields.headers.value.split('\n').filter((line) => line.trim());
  ask({ url: fields.url.value, headers, listener: fields.listener.value, from: fields.from.value.trim() });
});
fields.url.addEventListener('input', () => {
  for (const field of prefilled) field.value = '';
  fitHeaders();
});
for (const field of [fields.headers, fields.listener]) field.addEventListener('input', () => prefilled.delete(field));
for (const field of [fields.search, fields.local, fields.unprotected]) field.addEventListener('input', filter);
fields.headers.addEventListener('input', fitHeaders);
addEventListener('hashchange', () => {
  goTo(readAddress());
  fillForm();
});
addEventListener('pagehide', () => reader.save());

fillForm();
keepFresh(refresh);
void traffic.keepFresh();
