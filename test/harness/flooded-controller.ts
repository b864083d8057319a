// A controller in a process of its own, with a real Envoy, to which the largest tenants are applied on request.

import { once } from 'node:events';
import { lengthOf } from '../../src/envoy/wire.ts';
import { eventually, startGateway } from './gateway.ts';
import { everyShape, tenant } from './largest-tenants.ts';
import { peakMiB } from './memory.ts';
import { route, service } from './objects.ts';
import { waitFor } from './wait.ts';

const { base, backend, tenants, seed } = JSON.parse(process.argv[2]);
const objects = [service('next/web', backend), route('next/app', 'web')];
const gateway = await startGateway(undefined, { base, objects });
process.on('disconnect', () => gateway.stop().then(() => process.exit()));
await eventually('the provider', () => gateway.reconciler.config.providers.length > 0);
await gateway.settled();
process.send(gateway.external);
await once(process, 'message');

for (const [index, name] of tenants.entries()) {
  for (const manifests of [tenant(name, backend), everyShape(name, seed + index)]) {
    for (const manifest of manifests) gateway.api.apply(manifest);
    await waitFor(`the tenant ${name}`, () => gateway.settled().then(() => true));
  }
}
const { table, translator, xds } = gateway.reconciler;
const tables = translator.resources.names('routes').map((name) => translator.resources.get('routes', name));
process.send({
  controllerMiB: process.resourceUsage().maxRSS / 1024,
  gatewayMiB: peakMiB(gateway),
  tablesMiB: lengthOf(tables.flatMap(({ pieces }) => pieces)) / 2 ** 20,
  routes: xds.gateways[0].syncStates().routes.state,
  reasons: [...table.entries().values()].flatMap(({ plan }) => plan.problems.map(({ reason }) => reason)),
});
