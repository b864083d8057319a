import { setTimeout as sleep } from 'node:timers/promises';
import { run } from '../../test/harness/programs/run.ts';
import { waitFor } from '../../test/harness/wait.ts';
import { PEER } from './contender.ts';
import { pin } from './cores.ts';
import type { Samples } from './figures.ts';
import { metricsMemory } from './metrics-memory.ts';
import { fetchThrough, requireServed } from './requests.ts';
import type { Testbed } from './testbed.ts';
import { meterCpu, residentMiB, untilQuiet } from './usage.ts';
import { type App, mount, ownHost, residentApp } from './workload.ts';

const READY_TIMEOUT_MS = 300_000;
const PROGRESS_PERIOD_MS = 10_000;
// A peer's bootstrap may limit Envoy's xDS requests, by default to a bucket of 100 that refills at 10 a second.
// These rests keep one change from waiting for the tokens that the changes before it took.
const REST_AFTER_GROWTH_MS = 10_000;
const REST_BETWEEN_CHANGES_MS = 500;
const REST_BEFORE_MEMORY_MS = 10_000;
const STANDING_APP: App = { namespace: 'standing', name: 'app' };

type RequestKind = 'host' | 'firstMount' | 'lastMount';

/** The experiments on one testbed. Each leaves the number of Services as it found it, except `grow`. */
export class Trials {
  readonly #bed: Testbed;
  #size = 0;
  #grownAt = Date.now();
  #visitorCount = 0;

  constructor(bed: Testbed) {
    this.#bed = bed;
  }

  /** Requests need a target, so even an "empty" cluster holds one Service. Its creation also warms the controller. */
  async warmUp(): Promise<Samples> {
    await this.#add(STANDING_APP);
    return {};
  }

  async grow(size: number): Promise<Samples> {
    const { population, contender } = this.#bed;
    const apps = Array.from({ length: size - this.#size }, (_, index) => residentApp(this.#size + index));
    if (apps.length === 0) return {};
    await population.addBackends(apps);
    await this.#settle();
    let reportedAt = Date.now();
    const elapsedMs = await population.publish(apps, READY_TIMEOUT_MS + apps.length * 1000, (ready) => {
      if (Date.now() - reportedAt < PROGRESS_PERIOD_MS) return;
      reportedAt = Date.now();
      console.error(`         ${contender.name}: ${ready} of ${apps.length} Ready`);
    });
    this.#size = size;
    await this.#settle();
    this.#grownAt = Date.now();
    if (contender.name === PEER) await sleep(REST_AFTER_GROWTH_MS);
    return { burst: [elapsedMs / 1000] };
  }

  async memory(): Promise<Samples> {
    await sleep(Math.max(0, this.#grownAt + REST_BEFORE_MEMORY_MS - Date.now()));
    await this.#settle();
    const [controller, envoy] = [residentMiB(this.#bed.controller.pid()), residentMiB(this.#bed.gateway.pid())];
    return { memory: [controller + envoy], controllerMemory: [controller], envoyMemory: [envoy] };
  }

  async ready(count: number): Promise<Samples> {
    const visitors = this.#visitors(count);
    const ready: number[] = [];
    // One total, not a median: collections of garbage fall on few of the additions, but all of them cause it.
    const usedMs = meterCpu(this.#pids);
    const gatewayCpu: number[] = [];
    for (const app of visitors) {
      const gatewayMs = meterCpu([this.#bed.gateway.pid()]);
      ready.push(await this.#add(app));
      gatewayCpu.push(gatewayMs());
    }
    const cpu = [usedMs() / count];
    await this.#remove(visitors);
    return { ready, cpu, gatewayCpu };
  }

  /** Each addition waits for the one before to be Ready, so that no two of them share an update. */
  async additions(count: number): Promise<Samples> {
    const { population, gateway } = this.#bed;
    const visitors = this.#visitors(count);
    await population.addBackends(visitors);
    await this.#settle();
    const before = residentMiB(gateway.pid());
    for (const app of visitors) await population.publish([app], READY_TIMEOUT_MS);
    await this.#settle();
    const after = residentMiB(gateway.pid());
    await this.#remove(visitors);
    return { memoryAfterAdditions: [after], memoryPerAddition: [(after - before) / count] };
  }

  /** Only this build has the setting, and its variants would say nothing new. */
  async metrics(): Promise<Samples> {
    const { contender } = this.#bed;
    if (contender.name === PEER || contender.variant || this.#size === 0) return {};
    const apps = Array.from({ length: this.#size }, (_, index) => residentApp(index));
    return { metricsMemory: [await metricsMemory(this.#bed, apps)] };
  }

  async deletion(count: number): Promise<Samples> {
    const { population } = this.#bed;
    const visitors = this.#visitors(count + 1);
    const times: number[] = [];
    await population.addBackends(visitors);
    for (const [index, app] of visitors.entries()) {
      await this.#settle();
      const previous = visitors[index - 1];
      if (previous) await population.withdraw(previous);
      times.push(await population.publish([app], READY_TIMEOUT_MS));
    }
    await this.#remove(visitors);
    return { readyAfterDeletion: times.slice(1) };
  }

  async endpoint(count: number): Promise<Samples> {
    const { population } = this.#bed;
    const app = this.#resident(0);
    const endpoint: number[] = [];
    const endpointWrite: number[] = [];
    while (endpoint.length < count) {
      const address = population.newAddress();
      const arrived = async () => (await fetchThrough(this.#bed, ownHost(app))) === address;
      const began = performance.now();
      await population.moveBackend(app, address);
      endpointWrite.push(performance.now() - began);
      await waitFor('a request to reach the new endpoint', arrived, { intervalMs: 1 });
      endpoint.push(performance.now() - began);
      await this.#settle();
    }
    return { endpoint, endpointWrite };
  }

  async restart(): Promise<Samples> {
    const { population, controller } = this.#bed;
    const visitors = this.#visitors(1);
    await population.addBackends(visitors);
    await this.#settle();
    process.kill(controller.pid(), 'SIGKILL');
    const elapsedMs = await population.publish(visitors, 2 * READY_TIMEOUT_MS);
    await this.#remove(visitors);
    return { restart: [elapsedMs / 1000] };
  }

  /** For `requests`: all gateways share their cores with each other, and with nothing that makes the load. */
  async separateCores(separate: boolean): Promise<Samples> {
    const { gateway, backend, cores } = this.#bed;
    await pin(gateway.pid(), separate ? cores.gateways : cores.all);
    if (backend.pid) await pin(backend.pid, separate ? cores.load : cores.all);
    return {};
  }

  /** A contender without mounts serves the same Service on its own host. */
  async requests({ kind, seconds }: { kind: RequestKind; seconds: number }): Promise<Samples> {
    const { contender, gateway, origin, cores, credentials } = this.#bed;
    const app = this.#resident(kind === 'firstMount' ? 0 : this.#size - 1);
    const { host, path } = kind !== 'host' && contender.hasMounts ? mount(app) : ownHost(app);
    // wrk takes a redirect for a success.
    await fetchThrough(this.#bed, { host, path });
    const usedMs = meterCpu([gateway.pid()]);
    const headers = Object.entries({ Host: host, ...credentials }).flatMap((header) => ['-H', header.join(': ')]);
    const wrk = ['wrk', '-t1', '-c8', `-d${seconds}s`, ...headers, origin + path];
    const report = await run(['taskset', '--cpu-list', cores.load, ...wrk]);
    const requests = Number(/(\d+) requests in/.exec(report)?.[1]);
    if (!requests || /Non-2xx|Socket errors/.test(report)) throw new Error(`Requests failed:\n${report}`);
    return { [kind]: [(usedMs() * 1000) / requests] };
  }

  async #add(app: App): Promise<number> {
    await this.#bed.population.addBackends([app]);
    await this.#settle();
    const elapsedMs = await this.#bed.population.publish([app], READY_TIMEOUT_MS);
    await requireServed(this.#bed, app);
    await this.#settle();
    return elapsedMs;
  }

  async #remove(apps: readonly App[]): Promise<void> {
    await this.#bed.population.remove(apps);
    await this.#settle();
  }

  #visitors(count: number): App[] {
    return Array.from({ length: count }, () => ({ namespace: 'visitors', name: `app-${this.#visitorCount++}` }));
  }

  #resident(index: number): App {
    return this.#size > 0 ? residentApp(index) : STANDING_APP;
  }

  async #settle(): Promise<void> {
    await Promise.all([untilQuiet(this.#pids), sleep(REST_BETWEEN_CHANGES_MS)]);
  }

  get #pids(): number[] {
    return [this.#bed.controller.pid(), this.#bed.gateway.pid()];
  }
}
