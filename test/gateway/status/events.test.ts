// The Events and samples that follow the write of a status.
import test from 'ava';
import { eventually, startGateway, testServices } from '../../harness/gateway.ts';
import { site } from '../../harness/pods.ts';

const reasons = ({ events }) => events.map(({ reason }) => reason);

async function readySamples({ reconciler }) {
  const { values } = await reconciler.metrics.readySeconds.get();
  return values.find(({ metricName }) => metricName.endsWith('_count')).value;
}

const written = ({ reconciler }) => eventually('every write', () => reconciler.backlog === 0);

/** Somebody else changes the KIngress just before the first write of this Ready status arrives. */
function overtake({ api }, manifest, ready) {
  const writeStatus = api.writeStatus.bind(api);
  api.writeStatus = (object, patch) => {
    if (patch.conditions.at(-1).status === ready) {
      api.apply({ ...manifest, metadata: { ...manifest.metadata, labels: { touched: 'yes' } } });
    }
    return writeStatus(object, patch);
  };
}

test('a status that was not stored raises no Event', async (t) => {
  const gateway = await startGateway(t);
  overtake(gateway, site('cart', 'missing'), 'False');
  await gateway.apply(site('cart', 'missing'));
  await gateway.until('shop/cart', 'False');
  await written(gateway);
  t.deepEqual(reasons(gateway), ['BackendNotFound']);
});

test('a status that was not stored is no sample of the time to Ready', async (t) => {
  const gateway = await startGateway(t, { objects: await testServices(t, ['shop/blue']) });
  overtake(gateway, site('cart', 'blue'), 'True');
  await gateway.apply(site('cart', 'blue'));
  await gateway.ready('shop/cart');
  await written(gateway);
  t.is(await readySamples(gateway), 1);
});

test('a KIngress that waits on its way from a fault to Ready has recovered, and is no sample', async (t) => {
  const [[service, slice]] = await testServices(t, ['shop/blue']);
  const gateway = await startGateway(t, { objects: [site('cart', 'blue')] });
  await gateway.until('shop/cart', 'False');
  await gateway.apply(service);
  await gateway.until('shop/cart', 'Unknown');
  await gateway.apply(slice);
  await gateway.ready('shop/cart');
  await written(gateway);
  t.deepEqual([reasons(gateway), await readySamples(gateway)], [['BackendNotFound', 'Ready'], 0]);

  await gateway.apply(site('cart', 'blue', { appendHeaders: { generation: 'next' } }));
  await eventually('a sample', () => readySamples(gateway));
  t.deepEqual(reasons(gateway), ['BackendNotFound', 'Ready']);
});
