// The manifests hold no config-portico, because `kubectl apply` of an empty one would remove the keys of the operator's
// own. So the controller creates it, and brings it back after a tool has pruned it.

import { CONFIG_MAPS, SAVED_SETTINGS_NAME, SETTINGS_NAME } from '../api/names.ts';
import { MEMORY_MS } from '../inputs/clock.ts';
import { exampleSettings, settingsConfigMap } from '../settings/reference.ts';
import type { Context } from './controller.ts';

export function createMissingSettings({ client, reconciler }: Context): void {
  const { inputs, settings } = reconciler;
  const namespace = inputs.installation.systemNamespace;
  const plan = () => {
    if (!reconciler.leading || inputs.configMaps.get(SETTINGS_NAME)) return undefined;
    const { unusableSince } = settings.state;
    const lastGood = settings.state.data ?? inputs.configMaps.get(SAVED_SETTINGS_NAME)?.data;
    // Whoever has deleted it may be about to create it anew, as `kubectl replace --force` does.
    if (lastGood && !inputs.clock.hasPassed((unusableSince ?? inputs.clock.now) + MEMORY_MS)) return undefined;
    // Our Certificates show that there were settings once. Empty ones would have those Certificates deleted.
    if (!lastGood && [...inputs.certificates.all().values()].some(({ managed }) => managed)) return undefined;
    return async () => {
      await client.save(CONFIG_MAPS, settingsConfigMap(namespace, lastGood ?? { _example: exampleSettings() }));
    };
  };
  reconciler.startJob({ purpose: `create ${SETTINGS_NAME}`, delayMs: 0, plan });
}
