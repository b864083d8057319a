import test from 'ava';
import { delegate } from '../../../src/model/delegation.ts';
import { route, service } from '../../harness/objects.ts';
import { routingTable } from '../../harness/table.ts';

test('a field that a rule or its Service gains holds on a DomainMapping too, without a change to delegation', (t) => {
  const table = routingTable(service('shop/a', []), route('shop/cart', 'a'));
  const known = table.rule('cart.shop.svc', '/', 'local');
  const target = { ...known, rateLimit: 5, service: { ...known.service, policy: 'staff' } };
  const outer = {
    ...known,
    owner: 'shop/cart.test',
    match: { ...known.match, visibility: 'ExternalIP' },
    service: { ...known.service, name: 'cart.test' },
    action: { type: 'delegate', shares: [{ weight: 100, appendHeaders: [] }], splits: [] },
  };
  t.like(delegate(outer, target), {
    owner: 'shop/cart.test',
    match: { visibility: 'ExternalIP' },
    rateLimit: 5,
    service: { name: 'cart', policy: 'staff' },
  });
});
