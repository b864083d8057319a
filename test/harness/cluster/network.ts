import { existsSync } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { isIPv6 } from 'node:net';
import { run } from '../programs/run.ts';

export type IpFamily = 'IPv4' | 'IPv6' | 'dual-stack';

export const BRIDGE = 'cluster0';

/** The addresses of one IP family. */
interface AddressPlan {
  readonly node: string;
  readonly prefixLength: number;
  readonly podRange: string;
  readonly serviceRange: string;
  readonly apiService: string;
  pod(index: number): string;
}

/** The primary family comes first. */
export type AddressPlans = readonly [AddressPlan, ...AddressPlan[]];

const IPV4: AddressPlan = {
  node: '10.244.0.1',
  prefixLength: 16,
  podRange: '10.244.0.0/16',
  serviceRange: '10.96.0.0/16',
  apiService: '10.96.0.1',
  pod: (index) => `10.244.${Math.floor(index / 250)}.${(index % 250) + 2}`,
};

const IPV6: AddressPlan = {
  node: 'fd00:10:244::1',
  prefixLength: 64,
  podRange: 'fd00:10:244::/64',
  serviceRange: 'fd00:10:96::/112',
  apiService: 'fd00:10:96::1',
  pod: (index) => `fd00:10:244::${(index + 2).toString(16)}`,
};

export const ADDRESS_PLANS: Record<IpFamily, AddressPlans> = { IPv4: [IPV4], IPv6: [IPV6], 'dual-stack': [IPV4, IPV6] };

export function hostAndPort(address: string, port: number): string {
  return isIPv6(address) ? `[${address}]:${port}` : `${address}:${port}`;
}

/** The `ip` command that assigns an address. Duplicate detection would hold an IPv6 one back for a second. */
export function assignAddress(address: string, { prefixLength }: AddressPlan, device: string): string {
  return `address add ${address}/${prefixLength} dev ${device}${isIPv6(address) ? ' nodad' : ''}`;
}

export async function ip(commands: readonly string[]): Promise<void> {
  await run(['ip', '-batch', '-'], { stdin: `${commands.join('\n')}\n` });
}

export async function createBridge(plans: AddressPlans): Promise<void> {
  await ip([
    // Without an address of its own a bridge takes one from its ports, and changes it as pods come and go.
    `link add ${BRIDGE} address 02:00:0a:f4:00:01 type bridge mcast_snooping 0`,
    `link set ${BRIDGE} up`,
    ...plans.flatMap((plan) => [
      assignAddress(plan.node, plan, BRIDGE),
      `route add ${plan.serviceRange} dev ${BRIDGE}`,
    ]),
  ]);
}

/** Lets kube-proxy's rules see traffic between pods. */
export async function enableForwarding(plans: AddressPlans): Promise<void> {
  if (!existsSync('/proc/sys/net/bridge')) {
    throw new Error('The kernel does not filter bridged traffic, which Services need. Run: sudo modprobe br_netfilter');
  }
  const settings = plans.flatMap((plan) =>
    plan === IPV6
      ? ['ipv6/conf/all/forwarding', 'bridge/bridge-nf-call-ip6tables']
      : ['ipv4/ip_forward', 'bridge/bridge-nf-call-iptables'],
  );
  for (const setting of settings) await writeFile(`/proc/sys/net/${setting}`, '1');
}

export async function removeNetwork(): Promise<void> {
  await ip([`link delete ${BRIDGE}`]);
  await run(['nft', 'flush', 'ruleset']);
}
