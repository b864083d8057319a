// Fills the cache with all that the suites would fetch or build on their first run.
import { exitWith } from '../test/harness/cluster/script.ts';
import { fetchKeycloak } from '../test/harness/programs/keycloak.ts';
import { fetchKServe } from '../test/harness/programs/kserve.ts';
import { fetchPrograms } from '../test/harness/programs/programs.ts';
import { buildReleased } from '../test/harness/programs/released.ts';
import { fetchSamplePackages } from '../test/harness/programs/sample-packages.ts';
import { fetchTool } from '../test/harness/programs/tools.ts';

await exitWith(async () => {
  // Downloads come first, because they need little CPU time, and in CI the tests leave little.
  for (const tool of ['node', 'helm', 'actionlint', 'prometheus', 'oauth2-proxy', 'syft'] as const)
    await fetchTool(tool);
  await fetchPrograms({ goBuild: false });
  await fetchSamplePackages();
  await fetchKeycloak();
  await buildReleased();
  await fetchPrograms({ goBuild: true });
  await fetchKServe();
  return 0;
});
