import { BY_KEY } from '../../api/manifest.ts';
import { type Condition, currentReady, isCurrent } from '../../api/status.ts';
import { listenerGroupOf, portsOf } from '../../envoy/listener-groups.ts';
import { ANY_HOST, isPublic } from '../../model/rules.ts';
import type { View } from '../../reconciler/view.ts';
import { type ServedRule, verdictOn } from '../../table/verdict.ts';

/** Every new generation waits for its probes a moment, and that is no news. */
export const PATIENCE_MS = 3000;

function shellWord(text: string): string {
  return `'${text.replaceAll("'", "'\\''")}'`;
}

/** What `dev` prints of each KIngress and Dispatcher, by its id as an owner, once there is something to say. */
export function summarize({ inputs, config, table, kingresses, dispatchers }: View): Map<string, string> {
  const howToReach = ({ host, rule, secret }: ServedRule): string => {
    const name = host === ANY_HOST ? 'localhost' : host;
    const ports = portsOf(listenerGroupOf(host, rule.match.visibility, inputs.settings), config.ports);
    const port = ports.http;
    const headers = rule.match.headers.map(([key, value]) => ` -H ${shellWord(`${key}: ${value}`)}`).join('');
    // Envoy's redirect would keep the port of plain HTTP.
    if (rule.redirectToHttps && (secret || config.defaultSecrets.external)) {
      return `curl -k${headers} --resolve ${name}:${ports.https}:127.0.0.1 https://${name}:${ports.https}${rule.match.path}`;
    }
    // Browsers and curl resolve every name under .localhost by themselves.
    const resolves = name === 'localhost' || name.endsWith('.localhost');
    if (resolves) return `${headers && `curl${headers} `}http://${name}:${port}${rule.match.path}`;
    return `curl -H 'Host: ${name}'${headers} http://localhost:${port}${rule.match.path}`;
  };

  const blocks = new Map<string, string>();
  const describe = (id: string, ready: Condition | undefined, seenAt: number) => {
    if (!ready || (ready.status === 'Unknown' && performance.now() - seenAt < PATIENCE_MS)) return;
    const { served } = verdictOn(id, table, inputs);
    const external = served.filter(({ rule }) => isPublic(rule));
    const isOnSharedHost = ({ rule }: ServedRule) => rule.mount !== undefined && !rule.dispatched;
    const mountsFirst = external.toSorted((a, b) => Number(isOnSharedHost(b)) - Number(isOnSharedHost(a)));
    const urls = new Set((external.length > 0 ? mountsFirst : served.slice(0, 1)).map(howToReach));
    const lines = ready.status === 'True' ? [...urls] : (ready.message ?? '').split('\n');
    const state =
      ready.status === 'True' ? 'Ready' : ready.status === 'False' ? `not Ready (${ready.reason})` : 'waiting';
    blocks.set(id, [`${id}: ${state}`, ...lines].join('\n  '));
  };

  for (const [id, observed] of [...kingresses.observed.all()].sort(BY_KEY)) {
    const { ingressClass, seenAt } = observed;
    const ready = isCurrent(observed, inputs.installation) ? currentReady(observed) : undefined;
    if (table.entry(id)) describe(id, ready, seenAt);
    else blocks.set(id, `${id}: ignored, as its ingress class is ${ingressClass ?? 'not set'}`);
  }
  for (const [id, observed] of [...dispatchers.observed.all()].sort(BY_KEY)) {
    describe(id, currentReady(observed), observed.seenAt);
  }
  return blocks;
}
