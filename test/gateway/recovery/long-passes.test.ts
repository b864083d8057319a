// In a large cluster, a change of settings makes a pass so long that a gateway can finish a round in its pauses.
import test from 'ava';
import { startAuthorizer } from '../../harness/authorizer.ts';
import { eventually, startGateway, testServices } from '../../harness/gateway.ts';
import { settings } from '../../harness/objects.ts';
import { site } from '../../harness/pods.ts';
import { XdsRelay } from '../../harness/xds-relay.ts';

test('a round that ends before new settings are published does not count as their acceptance', async (t) => {
  const relay = new XdsRelay();
  const objects = [await testServices(t, ['shop/blue']), site('cart', 'blue'), site('old', 'blue')].flat();
  const gateway = await startGateway(t, { objects, intercept: relay.intercept(t) });
  await gateway.ready('shop/cart', 'shop/old');
  const authorizer = await startAuthorizer(t, 'http');
  const { table, xds } = gateway.reconciler;
  const [stream] = xds.gateways;

  // The push of a removal is put off, so its round begins during the next pass.
  gateway.api.delete('Ingress.networking.internal.knative.dev shop/old');
  gateway.reconciler.flush();
  const update = table.update.bind(table);
  table.update = function* (changes) {
    while (stream.busy && stream.acceptedUpTo === acceptedBefore) yield;
    yield* update(changes);
  };
  const acceptedBefore = stream.acceptedUpTo;
  relay.damage = { listeners: { POISON: '%OISON' } };
  const poisoned = { 'enable-service-access-logging': 'true', 'service-access-log-template': 'POISON' };
  gateway.api.apply(settings({ ...authorizer.settings, ...poisoned }));

  t.regex((await gateway.event('GatewayRejected')).message, /refused the settings/);
  await eventually('the Service to close', async () => (await gateway.reach('http://cart.example.com/')) === 503);
});
