import type { RouteReport } from '../reports.ts';
import { counted, describeHeaders, describeSplit, isDead, listenerOf } from '../wording.ts';
import { element, someOf } from './elements.ts';

/** About how many rows are drawn before further branches start closed. */
const OPEN_ROWS = 150;

const LISTENER_NOTES = { external: '', private: ' (private)', local: ' (cluster-local)' };

type Entry = RouteReport | { readonly label: string; readonly routes: readonly RouteReport[] };

/** The branches that the reader has opened or closed. */
const choices = new Map<string, boolean>();

function healthOf({ state, splits }: RouteReport): [text: string, tone: string] {
  if (state === 'failed') return [state, 'bad'];
  if (splits.some(isDead)) return ['no endpoint', 'bad'];
  return [state, state === 'pending' ? 'waiting' : 'good'];
}

function isUnwell(route: RouteReport): boolean {
  return healthOf(route)[1] !== 'good';
}

function grouped(routes: readonly RouteReport[], labelOf: (route: RouteReport) => string) {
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

function unwellFirst<T extends Entry>(entries: readonly T[]): T[] {
  const unwell = new Set(entries.filter((entry: Entry) => ('routes' in entry ? entry.routes : [entry]).some(isUnwell)));
  return [...unwell, ...entries.filter((entry) => !unwell.has(entry))];
}

/** Hosts as a tree of paths. A closed branch is not drawn until it is opened. */
export function drawTree(routes: readonly RouteReport[], view: string, onPick: (route: RouteReport) => void): Node {
  let rows = 0;

  const row = (route: RouteReport) => {
    rows++;
    const path = element('button', 'path', route.path + describeHeaders(route));
    path.title = `Explain ${route.url}`;
    path.addEventListener('click', () => onPick(route));
    const splits = route.splits.map((split) => element('li', isDead(split) ? 'bad' : '', describeSplit(split)));
    const owner = route.owner + LISTENER_NOTES[listenerOf(route)];
    const [health, tone] = healthOf(route);
    const cells = [path, element('span', '', owner), element('ul', 'quiet', ...splits), element('span', tone, health)];
    return element('div', 'row', ...cells);
  };

  const branch = (label: string, prefix: string, members: readonly RouteReport[]): Node => {
    const key = `${view} ${members[0]?.host} ${prefix}`;
    const unwell = members.filter(isUnwell).length;
    const summary = element('summary', '', label, element('span', 'quiet', ` ${counted(members.length, 'route')}`));
    if (unwell > 0) summary.append(element('span', 'bad', ` ${unwell} with a problem`));
    const details = element('details', '', summary);
    const fill = () => {
      if (details.childElementCount > 1) return;
      const draw = (entry: Entry) => ('routes' in entry ? branch(entry.label, entry.label, entry.routes) : row(entry));
      details.append(someOf(key, unwellFirst(entriesBelow(prefix, members)), draw));
    };
    summary.addEventListener('click', () => {
      choices.set(key, !details.open);
      fill();
    });
    details.open = choices.get(key) ?? ++rows < OPEN_ROWS;
    if (details.open) fill();
    return details;
  };

  const hosts = grouped(routes, ({ host }) => host).sort((a, b) => b.routes.length - a.routes.length);
  return someOf(view, unwellFirst(hosts), ({ label, routes: members }) => branch(label, '/', members));
}
