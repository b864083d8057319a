// Downloads Envoy if it is missing. The tests run side by side, so without this step each would start its own download.
import { findEnvoy } from '../src/cli/dev/envoy.ts';
import { exitWith } from '../test/harness/cluster/script.ts';

await exitWith(async () => {
  await findEnvoy();
  return 0;
});
