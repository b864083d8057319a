import { existsSync } from 'node:fs';
import { readlink } from 'node:fs/promises';
import { type Argv, run } from '../../programs/run.ts';
import { waitFor } from '../../wait.ts';
import { startDaemon } from '../daemon.ts';
import { type AddressPlans, assignAddress, BRIDGE, ip } from '../network.ts';

/** The network and host name that a pod's containers share. */
export interface Sandbox {
  readonly addresses: readonly string[];
  /** The prefix that runs a command inside. */
  readonly enter: Argv;
  remove(): Promise<void>;
}

const KERNEL_HAS_IPV6 = existsSync('/proc/sys/net/ipv6');

let sandboxCount = 0;

export async function createSandbox(hostname: string, plans: AddressPlans, logFile: string): Promise<Sandbox> {
  const index = sandboxCount++;
  const port = `pod${index}`;
  const holder = startDaemon(['unshare', '--net', '--uts', 'sleep', 'infinity'], logFile);
  const enter: Argv = ['nsenter', `--target=${holder.pid}`, '--net', '--uts'];
  try {
    const own = await readlink('/proc/self/ns/uts');
    const unshared = async () => (await readlink(`/proc/${holder.pid}/ns/uts`)) !== own;
    await waitFor("a pod's namespaces", unshared, { intervalMs: 5, timeoutMs: 10_000 });
    await ip([
      `link add ${port} type veth peer name eth0 netns ${holder.pid}`,
      // A link-local address would come and go with the pod, and each time Chromium on the node would abort its requests.
      ...(KERNEL_HAS_IPV6 ? [`link set ${port} addrgenmode none`] : []),
      `link set ${port} master ${BRIDGE} up`,
      // A pod may reach itself through a Service.
      `link set ${port} type bridge_slave hairpin on`,
    ]);
    const inside = [
      'link set lo up',
      'link set eth0 up',
      ...plans.flatMap((plan) => [assignAddress(plan.pod(index), plan, 'eth0'), `route add default via ${plan.node}`]),
    ];
    await run([...enter, 'sh', '-c', 'hostname "$0" && ip -batch -', hostname], { stdin: `${inside.join('\n')}\n` });
  } catch (error) {
    await holder.kill();
    throw error;
  }
  return { addresses: plans.map((plan) => plan.pod(index)), enter, remove: holder.kill };
}
