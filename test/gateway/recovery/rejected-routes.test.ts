import test from 'ava';
import { findRejectedOwners } from '../../../src/recovery/blame.ts';
import { startGateway, testServices } from '../../harness/gateway.ts';
import { site } from '../../harness/pods.ts';
import { XdsRelay } from '../../harness/xds-relay.ts';

/** Every route table names this header, with or without routes. */
const COMMON_FAULT = { routes: { 'x-portico-scheme': 'x-portico-schem\n' } };
/** Every route here matches the prefix `/`, which this turns into a byte that is not UTF-8. */
const FAULT_OF_EVERY_ROUTE = { routes: { '\x0a\x01/': '\x0a\x01\xff' } };

/** A gateway that has accepted two KIngresses, so that only the test's own search meets the damage. */
async function relayed(t) {
  const relay = new XdsRelay();
  const marked = site('marked', 'blue', { appendHeaders: { mark: 'MARKED' } });
  const objects = [await testServices(t, ['shop/blue']), site('cart', 'blue'), marked].flat();
  const gateway = await startGateway(t, { objects, intercept: relay.intercept(t) });
  await gateway.ready('shop/cart', 'shop/marked');
  const { table, config } = await gateway.reconciler.view();
  const [stream] = gateway.reconciler.xds.gateways;
  const search = async (afterTrial = () => {}) => {
    const observed = { trial: (resource) => stream.trial(resource).finally(afterTrial) };
    const culprits = await findRejectedOwners(observed, table.entries(), config.settings);
    return culprits.map(({ id }) => id);
  };
  return { relay, search };
}

test('a fault in the rules of one owner is blamed on that owner alone', async (t) => {
  const { relay, search } = await relayed(t);
  relay.damage = { routes: { MARKED: '%ARKED' } };
  const culprits = await search();
  t.is(culprits.length, 1);
  t.regex(culprits[0], /shop\/marked$/);
});

test('a fault that every route table has is blamed on no owner', async (t) => {
  const { relay, search } = await relayed(t);
  relay.damage = COMMON_FAULT;
  t.deepEqual(await search(), []);
});

test('a fault that every route has is blamed on no owner', async (t) => {
  const { relay, search } = await relayed(t);
  relay.damage = FAULT_OF_EVERY_ROUTE;
  t.deepEqual(await search(), []);
});

test('a common fault that begins during the search is blamed on no owner', async (t) => {
  const { relay, search } = await relayed(t);
  const beginFault = () => {
    relay.damage = COMMON_FAULT;
  };
  t.deepEqual(await search(beginFault), []);
});
