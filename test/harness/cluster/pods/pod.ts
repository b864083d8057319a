import { existsSync, readFileSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import type { V1Pod, V1PodStatus } from '@kubernetes/client-node';
import PQueue from 'p-queue';
import { PODS, pathOf } from '../../../../src/api/names.ts';
import { pause } from '../../wait.ts';
import { NODE_NAME } from '../control-plane.ts';
import { Container } from './container.ts';
import { hostnameOf, type NodeContext, prepareLaunch } from './launch.ts';
import { createSandbox, type Sandbox } from './sandbox.ts';
import { podStatus } from './status.ts';
import { Volumes } from './volumes.ts';

const SYNC_PERIOD_MS = 500;

/** One pod, from its binding to its deletion. Without a container's name, methods mean the first container. */
export class Pod {
  readonly #node: NodeContext;
  readonly #folder: string;
  readonly #volumes: Volumes;
  readonly #containers = new Map<string, Container>();
  readonly #gone = new AbortController();
  readonly #reports = new PQueue({ concurrency: 1 });
  #object: V1Pod;
  #sandbox: Sandbox | undefined;
  #status: V1PodStatus = {};
  #reported = '';
  #obstacle: string | undefined;
  #finished = false;

  constructor(node: NodeContext, object: V1Pod) {
    this.#node = node;
    this.#object = object;
    this.#folder = join(node.site.folder, 'pods', object.metadata?.uid ?? '');
    this.#volumes = new Volumes(join(this.#folder, 'volumes'), node.client, node.sources);
  }

  /** As last seen in the API, with the status as the node knows it. */
  get object(): V1Pod {
    return { ...this.#object, status: this.#status };
  }

  get name(): string {
    return this.#object.metadata?.name ?? '';
  }

  get address(): string | undefined {
    return this.#sandbox?.addresses[0];
  }

  get terminating(): boolean {
    return Boolean(this.#object.metadata?.deletionTimestamp);
  }

  get ready(): boolean {
    return (
      !this.terminating && !!this.#status.conditions?.some(({ type, status }) => type === 'Ready' && status === 'True')
    );
  }

  pid(container = this.#firstContainer): number {
    const pid = this.#containers.get(container)?.pid;
    if (pid === undefined) throw new Error(`Container "${container}" of pod "${this.name}" is not running`);
    return pid;
  }

  /** The output of all the container's runs so far. */
  logs(container = this.#firstContainer): string {
    return existsSync(this.#logFile(container)) ? readFileSync(this.#logFile(container), 'utf8') : '';
  }

  async exec(command: readonly string[], container = this.#firstContainer): Promise<string> {
    const found = this.#containers.get(container);
    if (!found) throw new Error(`Container "${container}" of pod "${this.name}" has not started`);
    return found.exec(command);
  }

  update(object: V1Pod): void {
    const wasTerminating = this.terminating;
    this.#object = object;
    if (this.terminating && !wasTerminating) this.#stop((object.metadata?.deletionGracePeriodSeconds ?? 0) * 1000);
  }

  /** Kills the containers and ends `run`. */
  abandon(): void {
    this.#gone.abort();
    this.#stop(0);
  }

  async run(): Promise<void> {
    const { signal } = this.#gone;
    let running: Promise<unknown> | undefined;
    while (!signal.aborted) {
      try {
        if (!this.terminating) await this.#prepare();
        if (!this.terminating && !signal.aborted) running ??= this.#runContainers();
        else if (!running || this.#finished) await this.#node.client.request('DELETE', this.#path(), this.#deletion);
        this.#obstacle = undefined;
      } catch (error) {
        this.#obstacle = String(error);
      }
      this.#report();
      await pause(SYNC_PERIOD_MS, signal);
    }
    await running;
    await this.#sandbox?.remove();
    await rm(this.#folder, { recursive: true, force: true });
  }

  async #prepare(): Promise<void> {
    const { client, site } = this.#node;
    const { metadata, spec } = this.#object;
    if (spec?.initContainers?.length) throw new Error('The local cluster does not run init containers');
    if (spec && !spec.nodeName) {
      const body = { metadata: { name: this.name, uid: metadata?.uid }, target: { name: NODE_NAME } };
      await client.request('POST', this.#path('binding'), { body });
      spec.nodeName = NODE_NAME;
    }
    this.#sandbox ??= await createSandbox(hostnameOf(this.#object), site.plans, join(site.logFolder, 'sandboxes.log'));
    this.#report();
    await this.#volumes.refresh(this.object);
  }

  async #runContainers(): Promise<void> {
    const { spec } = this.#object;
    if (!spec || !this.#sandbox) return;
    const enterSandbox = this.#sandbox.enter;
    for (const container of spec.containers) {
      const rootFolder = join(this.#folder, 'roots', container.name);
      const mounts = this.#volumes.mountsOf(this.#object, container.name);
      const options = {
        spec: container,
        address: this.address ?? '',
        logFile: this.#logFile(container.name),
        restartPolicy: spec.restartPolicy,
        graceMs: (spec.terminationGracePeriodSeconds ?? 30) * 1000,
        prepare: () => prepareLaunch(this.#node, { pod: this.object, container, enterSandbox, rootFolder, mounts }),
        onChange: () => this.#report(),
      };
      this.#containers.set(container.name, new Container(options));
    }
    await Promise.all([...this.#containers.values()].map((container) => container.run()));
    this.#finished = true;
  }

  #stop(graceMs: number): void {
    for (const container of this.#containers.values()) void container.stop(graceMs);
  }

  /** A write that fails is made again in the next period. */
  #report(): void {
    const { client, site, log } = this.#node;
    const containers = [...this.#containers.values()].map(({ status }) => status);
    const addresses = this.#sandbox?.addresses ?? [];
    const progress = { finished: this.#finished, obstacle: this.#obstacle };
    this.#status = podStatus({ nodeAddress: site.plans[0].node, addresses, containers, ...progress }, this.#status);
    if (this.#reports.size > 0) return;
    void this.#reports.add(async () => {
      const text = JSON.stringify(this.#status);
      if (text === this.#reported || this.#gone.signal.aborted) return;
      try {
        await client.patch(this.#path('status'), {
          metadata: { uid: this.#object.metadata?.uid },
          status: this.#status,
        });
        this.#reported = text;
      } catch (err) {
        log.warn({ err, pod: this.name }, 'cannot report the status');
      }
    });
  }

  get #firstContainer(): string {
    return this.#object.spec?.containers[0]?.name ?? '';
  }

  get #deletion() {
    return { body: { gracePeriodSeconds: 0, preconditions: { uid: this.#object.metadata?.uid } } };
  }

  #path(subresource?: string): string {
    return pathOf(PODS, { ...this.#object.metadata, subresource });
  }

  #logFile(container: string): string {
    return join(this.#node.site.logFolder, `${this.#object.metadata?.namespace}_${this.name}_${container}.log`);
  }
}
