// The queries of the shipped dashboard, as Grafana would send them.
import { readFileSync } from 'node:fs';
import { inRepository } from './programs/repository.ts';

export const DASHBOARD = JSON.parse(readFileSync(inRepository('charts/net-portico/files/dashboard.json'), 'utf8'));

/** Fills in Grafana's variables. */
export function filled(query, { namespace = '.*', stepSeconds = 60 } = {}) {
  return query
    .replaceAll('$__rate_interval', '5m')
    .replaceAll('$__interval_ms', `${stepSeconds * 1000}`)
    .replaceAll('$__interval', `${stepSeconds}s`)
    .replaceAll('$namespace', namespace)
    .replaceAll('$service', '.*');
}

export const queryOf = (title, variables?) =>
  filled(DASHBOARD.panels.find((panel) => panel.title === title).targets[0].expr, variables);
