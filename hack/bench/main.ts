// Each contender has a cluster of its own. They take turns while the others idle, except under load, which all get at
// the same moment because the cost of a request drifts over time.
import { writeFileSync } from 'node:fs';
import { exitWith } from '../../test/harness/cluster/script.ts';
import { requireInstalled } from '../../test/harness/programs/installed.ts';
import { fetchPrograms } from '../../test/harness/programs/programs.ts';
import { chart } from './chart.ts';
import { PEER, peer, portico, variantName } from './contender.ts';
import { type Comparison, median, quotients, Results, type Samples } from './figures.ts';
import { type Lane, openLane } from './lane.ts';
import { parseOptions } from './options.ts';
import { json, mediansTable, ratiosTable, rounded } from './report.ts';
import type { Order } from './worker.ts';

/** Envoy's own drain time is the shipped one. The shorter one keeps what one trial leaves behind out of the next. */
const DRAIN_SECONDS = { shipped: 600, short: 15 };

const options = parseOptions();
const results = new Results();
const failures: string[] = [];
const lanes = new Set<Lane>();

function say(message: string): void {
  console.error(`${process.uptime().toFixed(0).padStart(5)} s  ${message}`);
}

async function retire(lane: Lane): Promise<void> {
  lanes.delete(lane);
  await lane.close();
}

/** A contender that fails is out, since its state is unknown. The others go on. */
async function ask(lane: Lane, size: number, order: Order): Promise<Samples> {
  try {
    return await lane.ask(order);
  } catch (error) {
    failures.push(
      `${lane.contender.name}, ${order.trial} at ${size}: ${error instanceof Error ? error.message : error}`,
    );
    say(`FAILED ${failures.at(-1)}`);
    await retire(lane);
    return {};
  }
}

/** Each contender carries out all the orders before it is the next one's turn. */
async function inTurn(size: number, ...orders: Order[]): Promise<void> {
  for (const lane of lanes) {
    for (const order of orders) {
      const samples = lanes.has(lane) ? await ask(lane, size, order) : {};
      results.add(lane.contender.name, size, samples);
      const medians = Object.entries(samples).map(([figure, values]) => `${figure} ${rounded(median(values))}`);
      if (medians.length > 0) say(`  ${lane.contender.name}: ${medians.join(', ')}`);
    }
  }
}

async function loadTogether(size: number): Promise<void> {
  const { rounds, seconds } = options;
  await inTurn(size, { trial: 'separateCores', input: true });
  await Promise.all(
    [...lanes].map((lane) => ask(lane, size, { trial: 'requests', input: { kind: 'host', seconds: 1 } })),
  );
  for (let round = 0; round < rounds; round++) {
    const mounts = round % 2 ? (['lastMount', 'firstMount'] as const) : (['firstMount', 'lastMount'] as const);
    for (const kind of ['host', ...(size > 1 ? mounts : ['firstMount' as const])] as const) {
      const order: Order = { trial: 'requests', input: { kind, seconds } };
      await Promise.all(
        [...lanes].map(async (lane) => results.add(lane.contender.name, size, await ask(lane, size, order))),
      );
    }
    say(`  round ${round + 1} of ${rounds}`);
  }
  await inTurn(size, { trial: 'separateCores', input: false });
  for (const { name, hasMounts } of [...lanes].map((lane) => lane.contender)) {
    const [first, last] = [results.find('firstMount', size, name), results.find('lastMount', size, name)];
    if (hasMounts && first && last) results.add(name, size, { lastToFirst: quotients(last.samples, first.samples) });
  }
}

async function measureAt(size: number): Promise<void> {
  for (const lane of lanes) if (lane.contender.name === PEER && size > options.peerMaxSize) await retire(lane);
  if (size > 0) say(`Growing to ${size} Services`);
  // Memory is read right after a contender's growth, so that each has had the same rest.
  const memory = options.measures.filter((trial) => trial === 'memory').map((trial) => ({ trial }));
  await inTurn(size, { trial: 'grow', input: size }, ...memory);
  for (const trial of options.measures.filter((each) => each !== 'memory')) {
    if (lanes.size === 0) return;
    say(`${size} Services: ${trial}`);
    if (trial === 'requests') await loadTogether(size);
    else if (trial === 'restart' || trial === 'metrics') await inTurn(size, { trial });
    else await inTurn(size, { trial, input: trial === 'additions' ? options.additions : options.samples });
  }
}

/** A layout is compared with the peer and with its release, and a feature with the layout that lacks it. */
function comparisons(): Comparison[] {
  return options.layouts.flatMap((layout) => [
    ...(options.peerClass ? [[layout, PEER] as const] : []),
    ...options.variants.map((variant): Comparison => {
      const name = variantName(layout, variant);
      return variant === 'released' ? [layout, name] : [name, layout];
    }),
  ]);
}

await exitWith(async () => {
  const { peerController, peerManifests, peerClass, layouts, variants, measures, sizes, concurrency, certificates } =
    options;
  if (measures.includes('requests')) requireInstalled('wrk', 'taskset');
  const peers = peerController && peerManifests && peerClass ? [peer(peerController, peerManifests, peerClass)] : [];
  const contenders = [...peers];
  for (const layout of layouts) {
    for (const variant of [undefined, ...variants]) contenders.push(await portico(layout, variant));
  }
  const drainSeconds = measures.includes('additions') ? DRAIN_SECONDS.shipped : DRAIN_SECONDS.short;
  const terms = { concurrency, certificates, drainSeconds };
  const names = contenders.map(({ name }) => name);
  const programs = await fetchPrograms({ goBuild: false });

  say(`Starting a cluster for each of: ${names.join(', ')}`);
  for (const contender of contenders) lanes.add(await openLane(contender, programs));
  await Promise.all(
    [...lanes].map((lane) => ask(lane, 0, { trial: 'start', input: { contender: lane.contender, terms } })),
  );
  for (const size of sizes) await measureAt(size);
  for (const lane of lanes) await retire(lane);

  console.log(`\nMedians:\n\n${mediansTable(results, names, sizes)}`);
  const compared = comparisons();
  if (compared.length > 0) console.log(`\nRatios, with their quartiles:\n\n${ratiosTable(results, compared, sizes)}`);
  if (peers.length > 0 && measures.includes('requests')) {
    console.log('\nIn the rows for mounts, the peer serves the same Service on its own host, at the same moment.');
  }
  for (const failure of failures) console.log(`\nFailed: ${failure}`);
  if (options.json) writeFileSync(options.json, json(results, compared, options, failures));
  if (options.chart) writeFileSync(options.chart, chart(results, [PEER, ...layouts], sizes));
  return failures.length === 0 ? 0 : 1;
});
