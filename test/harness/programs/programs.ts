import { z } from 'zod';
import { findEnvoy } from '../../../src/cli/dev/envoy.ts';
import { buildKnative, fetchKnativeModule } from './knative.ts';
import { fetchKubernetes } from './tools.ts';

export const programsSchema = z.object({
  kubernetesFolder: z.string(),
  envoy: z.string(),
  modules: z.object({ serving: z.string(), networking: z.string(), caching: z.string() }),
  knativeFolder: z.string().optional(),
});
export type Programs = z.infer<typeof programsSchema>;

/** Gets all that a cluster runs. This comes first, because the cluster's namespace has no route out. */
export async function fetchPrograms({ goBuild }: { goBuild: boolean }): Promise<Programs> {
  return {
    kubernetesFolder: await fetchKubernetes(),
    envoy: await findEnvoy(),
    modules: {
      serving: await fetchKnativeModule('serving'),
      networking: await fetchKnativeModule('networking'),
      caching: await fetchKnativeModule('caching'),
    },
    knativeFolder: goBuild ? await buildKnative() : undefined,
  };
}
