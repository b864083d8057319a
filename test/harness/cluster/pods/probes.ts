import { once } from 'node:events';
import http from 'node:http';
import https from 'node:https';
import { connect } from 'node:net';
import type { V1Container, V1HTTPGetAction, V1LifecycleHandler, V1Probe } from '@kubernetes/client-node';
import { pause } from '../../wait.ts';

/** The running container that a probe or a hook acts on. */
export interface Target {
  readonly address: string;
  readonly spec: V1Container;
  /** Aborts when the container's process ends. */
  readonly ended: AbortSignal;
  exec(command: readonly string[], timeoutMs: number): Promise<string>;
}

type Action = V1LifecycleHandler & Pick<V1Probe, 'grpc'>;

// Like a kubelet, ask again soon while a container has yet to pass, rather than wait out a long period.
const EAGER_PERIOD_MS = 250;

/** Yields a verdict whenever the probe has met one of its thresholds, until the container ends. */
export async function* verdicts(probe: V1Probe, target: Target): AsyncGenerator<boolean> {
  const { initialDelaySeconds = 0, periodSeconds = 10, timeoutSeconds = 1 } = probe;
  const { successThreshold = 1, failureThreshold = 3 } = probe;
  const periodMs = periodSeconds * 1000;
  await pause(initialDelaySeconds * 1000, target.ended);
  const firstTry = Date.now();
  let everPassed = false;
  let successes = 0;
  let failures = 0;
  while (!target.ended.aborted) {
    const passed = await succeeds(probe, target, timeoutSeconds * 1000);
    if (target.ended.aborted) return;
    everPassed ||= passed;
    successes = passed ? successes + 1 : 0;
    // The extra tries do not count against the container.
    if (everPassed) failures = passed ? 0 : failures + 1;
    else failures = Math.floor((Date.now() - firstTry) / periodMs) + 1;
    if (successes >= successThreshold) yield true;
    else if (failures >= failureThreshold) yield false;
    await pause(everPassed ? periodMs : EAGER_PERIOD_MS, target.ended);
  }
}

export function succeeds(action: Action, target: Target, timeoutMs: number): Promise<boolean> {
  return perform(action, target, timeoutMs).then(
    () => true,
    () => false,
  );
}

async function perform(action: Action, target: Target, timeoutMs: number): Promise<unknown> {
  if (action.exec) return target.exec(action.exec.command ?? [], timeoutMs);
  if (action.sleep) return pause(Math.min(action.sleep.seconds * 1000, timeoutMs), target.ended);
  const signal = AbortSignal.timeout(timeoutMs);
  if (action.httpGet) return get(action.httpGet, target, signal);
  const socket = connect(portNumber((action.tcpSocket ?? action.grpc)?.port, target.spec), target.address);
  return once(socket, 'connect', { signal }).finally(() => socket.destroy());
}

function get(action: V1HTTPGetAction, { address, spec }: Target, signal: AbortSignal): Promise<void> {
  const headers = Object.fromEntries((action.httpHeaders ?? []).map(({ name, value }) => [name, value]));
  const options = {
    host: action.host ?? address,
    port: portNumber(action.port, spec),
    path: action.path?.replace(/^\/?/, '/'),
    // Knative's components tell a probe from a request by this agent.
    headers: { 'User-Agent': 'kube-probe/1.34', ...headers },
    agent: false,
    rejectUnauthorized: false,
    signal,
  };
  return new Promise((resolve, reject) => {
    const request = (action.scheme === 'HTTPS' ? https : http).get(options, (response) => {
      response.on('error', reject).resume();
      if ((response.statusCode ?? 500) < 400) resolve();
      else reject(new Error(`HTTP ${response.statusCode}`));
    });
    request.on('error', reject);
  });
}

function portNumber(port: number | string | undefined, { ports, name }: V1Container): number {
  const number = typeof port === 'number' ? port : ports?.find((entry) => entry.name === port)?.containerPort;
  if (number === undefined) throw new Error(`Container "${name}" has no port "${port}"`);
  return number;
}
