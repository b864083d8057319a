// These helpers look into the network of a pod, and make it lose packets.
import { run } from './programs/command.ts';

export const inPod = (pod, ...command) => run(['nsenter', `--target=${pod.pid()}`, '--net', ...command]);

/** Silently drops the packets that match as they arrive in a pod. Without a match, none. */
export function dropInto(pod, match) {
  const rule = match ? `add rule inet fault input ${match} drop` : '';
  const chain = 'add chain inet fault input { type filter hook input priority 0; }';
  return inPod(pod, 'nft', `add table inet fault; ${chain}; flush chain inet fault input; ${rule}`);
}
