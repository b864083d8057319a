// Pods reach a public rule too, and only the policies with `clusterLocal` hold for them. So the cluster-local listeners
// have the filters of policies under names of their own, and one route can carry settings for pods beside those for
// everybody else. A second route for pods would make a table take about 1.5 times as long to rebuild.
import type { FilterSettings } from './feature.ts';

export function nameForPods(filter: string): string {
  return `${filter}.pods`;
}

export function settingsForPods(settings: FilterSettings): FilterSettings {
  return Object.fromEntries(Object.entries(settings).map(([filter, each]) => [nameForPods(filter), each]));
}
