import { readdirSync, readFileSync } from 'node:fs';

/** The most memory that the Envoy of a `startGateway` has had. Its own figures leave out Lua's, so this asks the kernel. */
export function peakMiB({ adminSocket }) {
  const read = (path) => readFileSync(`/proc/${path}`, 'utf8');
  const children = readdirSync('/proc/self/task').flatMap(
    (task) => read(`self/task/${task}/children`).match(/\d+/g) ?? [],
  );
  const envoy = children.find((pid) => read(`${pid}/cmdline`).includes(adminSocket));
  return Number(/VmHWM:\s+(\d+)/.exec(read(`${envoy}/status`))[1]) / 1024;
}
