// A real kubelet, with containerd and runc, inside the namespaces of a cluster.
import { mkdir, readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { NODE_NAME, type Site } from '../cluster/control-plane.ts';
import { startDaemon } from '../cluster/daemon.ts';
import { BRIDGE } from '../cluster/network.ts';
import { CNI_PLUGINS } from '../programs/installed.ts';
import { run } from '../programs/run.ts';
import { waitFor } from '../wait.ts';
import { mountOwnCgroups } from './cgroups.ts';
import { type Archives, IMAGES } from './images.ts';

const SOCKET = '/run/containerd/containerd.sock';

/** A pod's `localhostProfile` names a file in this folder. */
export const SECCOMP_PROFILES = '/var/lib/kubelet/seccomp';

/** The kubelet writes these when it starts. No namespace covers them, so they would change for the whole machine. */
const KERNEL_SETTINGS = [
  'vm/overcommit_memory',
  'vm/panic_on_oom',
  'kernel/panic',
  'kernel/panic_on_oops',
  'kernel/keys/root_maxkeys',
  'kernel/keys/root_maxbytes',
].map((name) => join('/proc/sys', name));

export const readKernelSettings = () => Promise.all(KERNEL_SETTINGS.map((file) => readFile(file, 'utf8')));

/** Keeps all that the node writes away from the machine. */
export async function shieldMachine({ folder }: Site): Promise<void> {
  for (const [index, setting] of KERNEL_SETTINGS.entries()) {
    const copy = join(folder, `kernel-setting-${index}`);
    await writeFile(copy, await readFile(setting));
    await run(['mount', '--bind', copy, setting]);
  }
  await mountOwnCgroups();
  for (const path of ['/run', '/var/log']) await run(['mount', '-t', 'tmpfs', 'node', path]);
  // Some of the kubelet's paths in /var/lib are fixed, and making them as mount points would leave them behind.
  const [upper, work] = [join(folder, 'var-lib'), join(folder, 'var-lib-work')];
  for (const path of [upper, work]) await mkdir(path);
  const layers = `lowerdir=/var/lib,upperdir=${upper},workdir=${work}`;
  await run(['mount', '-t', 'overlay', '-o', layers, 'node', '/var/lib']);
  for (const path of ['/var/lib/kubelet', '/var/lib/cni']) await run(['mount', '--mkdir', '-t', 'tmpfs', 'node', path]);
  await run(['mount', '--make-rshared', '/']);
}

export async function startContainerd(site: Site, archives: Archives): Promise<void> {
  const { folder, logFolder } = site;
  await mkdir(join(folder, 'cni'));
  await writeFile(join(folder, 'cni/pods.conflist'), JSON.stringify(podNetwork(site)));
  const config = `version = 2
root = "${folder}/containerd"
# The first of these would make a folder in /opt, and the second would try to load a kernel module.
disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "${IMAGES.pause}"
# The machine may not let a process lower its OOM score.
restrict_oom_score_adj = true
disable_apparmor = true
cni = {bin_dir = "${CNI_PLUGINS}", conf_dir = "${folder}/cni"}
`;
  await writeFile(join(folder, 'containerd.toml'), config);
  startDaemon(['containerd', `--config=${folder}/containerd.toml`], join(logFolder, 'containerd.log'));
  const ctr = (...args: string[]) => run(['ctr', `--address=${SOCKET}`, '--namespace=k8s.io', ...args]);
  await waitFor('containerd', () => ctr('version'));
  for (const archive of Object.values(archives)) await ctr('images', 'import', archive);
}

function podNetwork({ plans: [plan] }: Site) {
  const ipam = {
    type: 'host-local',
    ranges: [[{ subnet: plan.podRange, gateway: plan.node }]],
    routes: [{ dst: '0.0.0.0/0', gw: plan.node }],
  };
  return { cniVersion: '0.4.0', name: 'pods', plugins: [{ type: 'bridge', bridge: BRIDGE, hairpinMode: true, ipam }] };
}

export async function startKubelet(site: Site, kubeconfig: string): Promise<void> {
  const { folder, logFolder, clusterDomain, plans } = site;
  const config = {
    apiVersion: 'kubelet.config.k8s.io/v1beta1',
    kind: 'KubeletConfiguration',
    containerRuntimeEndpoint: `unix://${SOCKET}`,
    // Nothing outside the cluster's network namespace can reach the kubelet.
    authentication: { anonymous: { enabled: true }, webhook: { enabled: false } },
    authorization: { mode: 'AlwaysAllow' },
    clusterDomain,
    clusterDNS: [plans[0].node],
    resolvConf: '',
    cgroupDriver: 'cgroupfs',
    failSwapOn: false,
    makeIPTablesUtilChains: false,
    volumePluginDir: join(folder, 'volume-plugins'),
    // How full the machine is must not decide a test.
    localStorageCapacityIsolation: false,
    evictionHard: { 'memory.available': '0%', 'nodefs.available': '0%', 'imagefs.available': '0%' },
    imageGCHighThresholdPercent: 100,
    // With this gate the kubelet carries on when it may not lower its OOM score or read the kernel's log.
    featureGates: { KubeletInUserNamespace: true },
  };
  await writeFile(join(folder, 'kubelet.json'), JSON.stringify(config));
  const flags = [`--config=${folder}/kubelet.json`, `--hostname-override=${NODE_NAME}`, `--node-ip=${plans[0].node}`];
  startDaemon(['kubelet', `--kubeconfig=${kubeconfig}`, ...flags], join(logFolder, 'kubelet.log'));
  startDaemon(
    ['kube-scheduler', `--kubeconfig=${kubeconfig}`, '--leader-elect=false', '--secure-port=0'],
    join(logFolder, 'kube-scheduler.log'),
  );
}
