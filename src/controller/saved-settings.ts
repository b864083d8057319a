import { isDeepStrictEqual } from 'node:util';
import { CONFIG_MAPS, pathOf } from '../kube/resources.ts';
import { SAVED_SETTINGS_NAME } from '../objects/names.ts';
import type { Context } from './context.ts';

/** Long enough for a gateway to refuse the settings, in which case they are not the ones to save. */
const SAVE_DELAY_MS = 500;

/** Keeps a copy of the settings in force in the cluster, for a controller that starts while config-portico is bad. */
export function saveSettings({ client, reconciler, chore }: Context): void {
  const { keeper, facts } = reconciler.inputs;
  const namespace = facts.installation.systemNamespace;
  const name = SAVED_SETTINGS_NAME;
  const save = chore('save the settings', SAVE_DELAY_MS, async () => {
    const { data, saved } = keeper;
    if (!data || isDeepStrictEqual(data, saved)) return;
    const body = { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name }, data };
    if (saved) await client.replace(pathOf(CONFIG_MAPS, { namespace, name }), body);
    else await client.create(pathOf(CONFIG_MAPS, { namespace }), body);
  });
  reconciler.on('pass', (_, { gateway }) => gateway && save.request());
}
