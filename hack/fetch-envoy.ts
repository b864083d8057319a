// Downloads Envoy if it is missing. The tests run side by side, so without this step each would start its own download.
import { findEnvoy } from '../src/dev/envoy-binary.ts';
import { exitWith } from './cluster/script.ts';

await exitWith(async () => {
  await findEnvoy();
  return 0;
});
