// Keycloak's own distribution, from Maven Central.
import { mkdir, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { cached } from './cache.ts';
import { requireInstalled } from './installed.ts';
import { run } from './run.ts';

const VERSION = '26.7.3';

/** Returns Keycloak's folder. It is built for a database in memory, which saves half a minute at each start. */
export function fetchKeycloak(): Promise<string> {
  return cached(`keycloak-${VERSION}`, async (folder) => {
    requireInstalled('java', 'mvn');
    console.error(`Fetching Keycloak ${VERSION} from Maven Central and building it, once`);
    await mkdir(folder);
    const artifact = `-Dartifact=org.keycloak:keycloak-quarkus-dist:${VERSION}:tar.gz`;
    await run(['mvn', '--batch-mode', '--quiet', 'dependency:copy', artifact, `-DoutputDirectory=${folder}`], {
      cwd: folder,
    });
    const archive = join(folder, `keycloak-quarkus-dist-${VERSION}.tar.gz`);
    await run(['tar', '--extract', '--strip-components=1', `--file=${archive}`], { cwd: folder });
    await rm(archive);
    await run([join(folder, 'bin/kc.sh'), 'build', '--db=dev-mem']);
  });
}
