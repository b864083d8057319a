// What `service-metrics` adds to a gateway's memory. The same gateway is measured without the setting and with it.
import { setTimeout as sleep } from 'node:timers/promises';
import { REQUESTS_STAT } from '../../src/features/service-metrics/service-metrics.ts';
import { waitFor } from '../../test/harness/wait.ts';
import { inParallel } from './population.ts';
import { fetchThrough } from './requests.ts';
import type { Testbed } from './testbed.ts';
import { untilQuiet } from './usage.ts';
import { type App, HANG_UP_HEADER, ownHost } from './workload.ts';

const STATUS_PORT = 9000;
/** Envoy merges histograms every 5 s, and updates its gauge of memory at the same pace. */
const TWO_FLUSHES_MS = 11_000;

/** Returns the KiB for each Service, once all of them have answered a request. */
export async function metricsMemory(bed: Testbed, apps: readonly App[]): Promise<number> {
  const settle = () => untilQuiet([bed.controller.pid(), bed.gateway.pid()]);
  // Connections that stayed open would count as memory too.
  const visitAll = () => inParallel(apps, (app) => fetchThrough(bed, ownHost(app), { [HANG_UP_HEADER]: 'yes' }));

  await visitAll();
  const without = await allocatedKiB(bed);
  await bed.cluster.configure({ 'service-metrics': 'true' });
  await waitFor('every Service to be counted', async () => {
    await settle();
    await visitAll();
    const counters = await statistics(bed, REQUESTS_STAT);
    return counters.filter((line) => /service="app/.test(line)).length >= apps.length;
  });
  const withMetrics = await allocatedKiB(bed);
  await bed.cluster.configure({ 'service-metrics': null });
  await settle();
  return (withMetrics - without) / apps.length;
}

/** Resident memory would not do, because it includes what the allocator keeps after a route table is rebuilt. */
async function allocatedKiB(bed: Testbed): Promise<number> {
  await sleep(TWO_FLUSHES_MS);
  const [line] = await statistics(bed, 'server.memory_allocated');
  if (!line) throw new Error('The gateway does not report server.memory_allocated');
  return Number(line.split(' ').at(-1)) / 1024;
}

async function statistics({ gateway }: Testbed, filter: string): Promise<string[]> {
  const response = await fetch(`http://${gateway.address}:${STATUS_PORT}/stats/prometheus?filter=${filter}`);
  return (await response.text()).split('\n').filter((line) => line.startsWith('envoy_'));
}
