import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';

const debian = (name: string) => `Install the package ${name} (on Debian or Ubuntu: apt-get install ${name}).`;

const HOW_TO_GET = {
  micromamba: 'It fetches Kubernetes and etcd. See "Micromamba Installation" in the Mamba documentation.',
  go: 'It fetches and builds Knative. Install Go 1.25 or later (for one: micromamba install -c conda-forge go).',
  ip: debian('iproute2'),
  nft: debian('nftables'),
  conntrack: debian('conntrack'),
  unshare: debian('util-linux'),
  nsenter: debian('util-linux'),
  setpriv: debian('util-linux'),
  taskset: debian('util-linux'),
  wrk: debian('wrk'),
  chromium: debian('chromium'),
  curl: debian('curl'),
  python3: debian('python3-pip'),
  git: debian('git'),
  java: 'It runs Keycloak. Install Java 17 or later (on Debian or Ubuntu: apt-get install default-jre-headless).',
  javac: debian('default-jdk-headless'),
  mvn: debian('maven'),
  promtool: debian('prometheus'),
  mmdebstrap: debian('mmdebstrap'),
  buildah: debian('buildah'),
  containerd: debian('containerd'),
  ctr: debian('containerd'),
  runc: debian('runc'),
  'host-local': debian('containernetworking-plugins'),
};

export const CNI_PLUGINS = '/usr/lib/cni';

// npm puts its own folders first, and one holds an unrelated `nft`. An ordinary user's PATH often lacks the real one.
const FOLDERS = [
  ...(process.env.PATH ?? '').split(delimiter).filter((folder) => !folder.endsWith('node_modules/.bin')),
  '/usr/sbin',
  '/sbin',
];
export const SEARCH_PATH = FOLDERS.join(delimiter);

export function installedPath(program: string): string | undefined {
  return [...FOLDERS, CNI_PLUGINS].map((folder) => join(folder, program)).find((path) => existsSync(path));
}

export function requireInstalled(...programs: (keyof typeof HOW_TO_GET)[]): void {
  const missing = programs.filter((program) => !installedPath(program));
  if (missing.length === 0) return;
  throw new Error(missing.map((program) => `"${program}" is not on the PATH. ${HOW_TO_GET[program]}`).join('\n'));
}
