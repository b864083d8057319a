import type { RouteReport } from '../reports.ts';
import {
  counted,
  describeExposure,
  describeHeaders,
  describeSplit,
  dispatcherName,
  isDead,
  listenerOf,
  policyNames,
} from '../wording.ts';
import { button, type Content, element, row, type Tone, table, wideRow } from './elements.ts';
import type { Reader } from './reader.ts';
import type { Traffic } from './traffic.ts';

/** About how many rows are drawn before further branches start closed. */
const OPEN_ROWS = 150;
/** The styles indent no deeper. */
const MAX_DEPTH = 4;

/** The keys of a search's lists and branches start with this. */
export const MATCHES = 'matches';

const LISTENER_NOTES = { external: '', private: ' (private)', local: ' (cluster-local)' };

interface Branch {
  readonly label: string;
  readonly routes: readonly RouteReport[];
}
type Entry = RouteReport | Branch;

/** What draws a route's cell, by the heading of its column. */
export type Columns = Record<string, (route: RouteReport) => Content>;

interface TreeOptions {
  readonly reader: Reader;
  /** Each search has its own open branches, so that a closed one never hides a match. */
  readonly search: string;
  readonly traffic: Traffic;
  readonly showsExposure: boolean;
  onPick(route: RouteReport): void;
}

function healthOf({ state, splits, closed, service }: RouteReport, traffic: Traffic): [text: string, tone: Tone] {
  if (closed) return ['closed', 'bad'];
  if (state === 'failed') return [state, 'bad'];
  if (splits.some(isDead)) return ['no endpoint', 'bad'];
  const [failure] = traffic.failuresOf(service);
  if (failure) return [`answers ${failure.status}`, 'bad'];
  return [state, state === 'pending' ? 'waiting' : 'good'];
}

function grouped(routes: readonly RouteReport[], labelOf: (route: RouteReport) => string): Branch[] {
  const groups = new Map<string, RouteReport[]>();
  for (const route of routes) {
    const label = labelOf(route);
    if (!groups.get(label)?.push(route)) groups.set(label, [route]);
  }
  return [...groups].map(([label, members]) => ({ label, routes: members }));
}

/** The routes below a prefix: a branch for each next segment that several paths share. */
function entriesBelow(prefix: string, routes: readonly RouteReport[]): Entry[] {
  const branchOf = ({ path }: RouteReport) => path.slice(0, path.indexOf('/', prefix.length) + 1) || prefix;
  return grouped(routes, branchOf).flatMap((group): readonly Entry[] => {
    const forks = group.label !== prefix && group.routes.some(({ path }) => path !== group.routes[0]?.path);
    return forks ? [group] : group.routes;
  });
}

function unhealthyFirst(entries: readonly Entry[], traffic: Traffic): Entry[] {
  const isUnhealthy = (route: RouteReport) => healthOf(route, traffic)[1] !== 'good';
  const unhealthy = new Set(entries.filter((entry) => ('routes' in entry ? entry.routes : [entry]).some(isUnhealthy)));
  return [...unhealthy, ...entries.filter((entry) => !unhealthy.has(entry))];
}

/** On a DomainMapping's domain, a Dispatcher's route belongs to the KIngress, so both are named. */
function ownerCell(route: RouteReport): Content {
  const { owner, dispatcher } = route;
  const listener = element('span', 'quiet', LISTENER_NOTES[listenerOf(route)]);
  if (!dispatcher) return element('span', '', owner, listener);
  const name = `Dispatcher ${dispatcherName(dispatcher.owner)}`;
  if (dispatcher.owner === owner) return element('span', '', name, listener);
  return element('span', '', owner, listener, element('div', 'quiet', `via ${name}`));
}

function backendsCell({ splits, closed }: RouteReport): Content {
  if (closed) return element('span', 'bad', `503: ${closed}`);
  const items = splits.map((split) => element('li', isDead(split) ? 'bad' : '', describeSplit(split)));
  return element('ul', 'quiet', ...items);
}

function keyOf(route: RouteReport): string {
  return `${listenerOf(route)} ${route.host}${route.path}${describeHeaders(route)}`;
}

function columnsFor(routes: readonly RouteReport[], { onPick, traffic, showsExposure }: TreeOptions): Columns {
  return {
    Path(route) {
      const path = button(keyOf(route), 'path', route.path + describeHeaders(route), () => onPick(route));
      return Object.assign(path, { title: `Explain ${route.url}` });
    },
    Owner: ownerCell,
    Backends: backendsCell,
    ...(routes.some(({ policies }) => policies?.length) && {
      Policies: (route) => (route.closed ? '' : policyNames(route)),
    }),
    ...(showsExposure && {
      'Open to': (route) => element('span', route.exposure === 'open' ? 'waiting' : '', describeExposure(route)),
    }),
    ...traffic.columns(),
    State(route) {
      const [health, tone] = healthOf(route, traffic);
      return element('span', tone, health);
    },
  };
}

function branchCells({ label, routes }: Branch, key: string, open: boolean, { reader, traffic }: TreeOptions) {
  const toggle = button(key, 'branch', label, () => reader.toggle(key));
  toggle.ariaExpanded = String(open);
  const counts = (['bad', 'waiting'] as const).map((tone) => {
    const { length } = routes.filter((route) => healthOf(route, traffic)[1] === tone);
    return length > 0 ? element('span', tone, ` ${length} ${tone === 'bad' ? 'with a problem' : 'pending'}`) : '';
  });
  return [toggle, element('span', 'quiet', ` ${counted(routes.length, 'route')}`), ...counts];
}

/** Draws hosts as a tree of paths, in one table. What lies in a closed branch is not drawn. */
export function drawTree(routes: readonly RouteReport[], options: TreeOptions): HTMLElement {
  const { reader, search, traffic } = options;
  const columns = columnsFor(routes, options);
  const headings = Object.keys(columns);
  const rows: HTMLElement[] = [];

  const addList = (listKey: string, entries: readonly Entry[], depth: number) => {
    const add = (drawn: HTMLElement) => {
      drawn.dataset.depth = String(Math.min(depth, MAX_DEPTH));
      rows.push(drawn);
    };
    const { shown, more } = reader.someOf(listKey, unhealthyFirst(entries, traffic));
    for (const entry of shown) {
      if ('routes' in entry) {
        const key = `${listKey} ${entry.label}`;
        const open = reader.isOpen(key, rows.length < OPEN_ROWS);
        add(wideRow(key, headings, ...branchCells(entry, key, open, options)));
        if (open) addList(key, entriesBelow(depth === 0 ? '/' : entry.label, entry.routes), depth + 1);
      } else {
        const cells = Object.values(columns).map((cell) => cell(entry));
        add(row(keyOf(entry), headings, cells));
      }
    }
    if (more) add(wideRow(`more ${listKey}`, headings, more));
  };

  const hosts = grouped(routes, ({ host }) => host).sort((a, b) => b.routes.length - a.routes.length);
  addList(search ? `${MATCHES} ${JSON.stringify(search)}` : 'routes', hosts, 0);
  return table(headings, rows);
}
