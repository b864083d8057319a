import type { Explanation, RouteReport, StatusReport } from '../reports.ts';
import { counted, describeHeaders, listenerOf } from '../wording.ts';
import { element, find } from './elements.ts';
import { drawCertificates, drawExplanation, drawGateways, drawProblems } from './panels.ts';
import { drawTree } from './tree.ts';

const REFRESH_MS = 1000;
const TIMEOUT_MS = 30_000;
/**
 * The page waits this many times as long as its last refresh took, because the controller answers on the thread that
 * also serves the gateways.
 */
const REST_FACTOR = 10;

const panel = (id: string) => find(`#${id}`, HTMLElement);
const search = find('#search', HTMLInputElement);
const local = find('#local', HTMLInputElement);
const url = find('[name=url]', HTMLInputElement);
const header = find('[name=header]', HTMLInputElement);

let routes: { route: RouteReport; text: string }[] = [];
let routesTag = '';
let questions = 0;
/**
 * The data that each panel was last drawn from. An unchanged panel is not redrawn, as that would clear selected text.
 */
const drawn = new Map<string, string>();

async function ask(path: string, headers: Record<string, string> = {}): Promise<Response> {
  const response = await fetch(path, { headers, signal: AbortSignal.timeout(TIMEOUT_MS) });
  if (response.status < 400) return response;
  const { error }: { error: string } = await response.json();
  throw new Error(error);
}

function isNew(name: string, text: string): boolean {
  const known = drawn.get(name) === text;
  drawn.set(name, text);
  return !known;
}

async function explain(headers: string[], listener = ''): Promise<void> {
  const question = ++questions;
  const query = new URLSearchParams({ url: url.value, listener });
  for (const line of headers) if (line.trim()) query.append('header', line);
  const answer = await ask(`explain?${query}`)
    .then((response): Promise<Explanation> => response.json())
    .then(drawExplanation, (error: Error) => [element('p', 'bad', error.message)]);
  if (question === questions) panel('explanation').replaceChildren(...answer);
}

function pick(route: RouteReport): void {
  const headers = Object.entries(route.headers).map(([name, value]) => `${name}: ${value}`);
  url.value = route.url.replace('//*', '//any-host');
  header.value = headers[0] ?? '';
  url.scrollIntoView({ block: 'nearest' });
  void explain(headers, listenerOf(route));
}

function showRoutes(): void {
  const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
  const shown = routes
    .filter(({ route }) => local.checked || route.visibility === 'ExternalIP')
    .filter(({ text }) => words.every((word) => text.includes(word)))
    .map(({ route }) => route);
  panel('count').textContent = `${shown.length.toLocaleString('en')} of ${counted(routes.length, 'route')}`;
  const tree = shown.length > 0 ? drawTree(shown, words.join(' '), pick) : element('p', 'quiet', 'No route to show.');
  panel('routes').replaceChildren(tree);
}

function searchText(route: RouteReport): string {
  const { host, path, owner, state, splits } = route;
  const backends = splits.map(({ backend }) => backend);
  return [route.url, host + path, describeHeaders(route), owner, state, listenerOf(route), ...backends]
    .join(' ')
    .toLowerCase();
}

async function refresh(): Promise<void> {
  const [statusAnswer, routesAnswer] = await Promise.all([
    ask('status'),
    ask('routes', { 'if-none-match': routesTag }),
  ]);
  const status: StatusReport = await statusAnswer.json();
  const overview = [
    counted(status.kingresses, 'KIngress', 'KIngresses'),
    `${status.notReady.length.toLocaleString('en')} not Ready`,
    counted(status.readyGatewayPods.length, 'gateway'),
    `${status.replica}${status.leader ? ' (leader)' : ''}`,
  ];
  showOverview(overview.join(' · '), '');
  if (isNew('status', JSON.stringify(status))) {
    panel('problems').replaceChildren(drawProblems(status));
    panel('gateways').replaceChildren(drawGateways(status));
    panel('certificates').replaceChildren(drawCertificates(status));
  }
  if (routesAnswer.status === 304) return;
  const text = await routesAnswer.text();
  routesTag = routesAnswer.headers.get('etag') ?? '';
  if (!isNew('routes', text)) return;
  const table: { routes: RouteReport[] } = JSON.parse(text);
  routes = table.routes.map((route) => ({ route, text: searchText(route) }));
  showRoutes();
}

function showOverview(text: string, tone: string): void {
  if (isNew('overview', text)) Object.assign(panel('overview'), { textContent: text, className: tone });
}

async function keepFresh(): Promise<void> {
  const started = performance.now();
  if (!document.hidden) {
    await refresh().catch((error: Error) => showOverview(`Out of date, trying again: ${error.message}`, 'bad'));
  }
  const restMs = Math.min((performance.now() - started) * REST_FACTOR, TIMEOUT_MS);
  setTimeout(keepFresh, Math.max(REFRESH_MS, restMs));
}

search.addEventListener('input', showRoutes);
local.addEventListener('change', showRoutes);
panel('explain').addEventListener('submit', (event) => {
  event.preventDefault();
  void explain([header.value]);
});
void keepFresh();
