// The programs that build, install and check a release, or that it is tested with. Each comes from conda-forge, and is fetched once.
import { join } from 'node:path';
import { cached } from './cache.ts';
import { run } from './command.ts';
import { requireInstalled } from './installed.ts';

const TOOLS = {
  helm: { name: 'kubernetes-helm', version: '4.2.0' },
  actionlint: { name: 'actionlint', version: '1.7.12' },
  syft: { name: 'syft', version: '1.44.0' },
  prometheus: { name: 'prometheus', version: '2.34.0' },
  'oauth2-proxy': { name: 'oauth2-proxy', version: '7.15.1' },
  node: { name: 'nodejs', version: '24.16.0' },
};

export type Tool = keyof typeof TOOLS;

export const isTool = (name: string): name is Tool => Object.hasOwn(TOOLS, name);

/** Returns the path of the program. */
export async function fetchTool(tool: Tool): Promise<string> {
  const { name, version } = TOOLS[tool];
  const prefix = await cached(`${name}-${version}`, async (folder) => {
    requireInstalled('micromamba');
    console.error(`Fetching ${name} ${version} from conda-forge, once`);
    await run(['micromamba', 'create', '--yes', '--prefix', folder, '--channel', 'conda-forge', `${name}=${version}`]);
  });
  return join(prefix, 'bin', tool);
}
