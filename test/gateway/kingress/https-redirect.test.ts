import test from 'ava';
import { startAuthorizer } from '../../harness/authorizer.ts';
import { openDebugPort } from '../../harness/debug-port.ts';
import { LAYOUTS } from '../../harness/gateway.ts';
import { route } from '../../harness/objects.ts';
import { CART_HOST, CART_MOUNT, startShop } from '../../harness/shop.ts';

for (const [layout, shards] of Object.entries(LAYOUTS)) {
  test.serial(`${layout}: the redirect to HTTPS keeps a request's method, and no other 301 changes`, async (t) => {
    const decide = ({ path }) => (path === '/refused' ? { status: 301, headers: { location: '/a' } } : { status: 200 });
    const authorizer = await startAuthorizer(t, 'http', { decide });
    const settings = { ...authorizer.settings, 'route-shards': shards };
    const gateway = await startShop(t, settings, {
      httpOption: 'Redirected',
      handle: (_, response) => response.writeHead(301, { location: '/b' }).end(),
      objects: [route('shop/plain', 'cart-1')],
    });
    const outcome = async (method, url) => {
      const { status, headers } = await gateway.send(url, { method });
      return `${status} ${headers.location}`;
    };
    const statuses = { GET: 301, HEAD: 301, POST: 308, PUT: 308, DELETE: 308, OPTIONS: 308, PROPFIND: 308 };
    for (const url of [`${CART_HOST}/x?y`, `${CART_MOUNT}/x?y`]) {
      for (const [method, status] of Object.entries(statuses)) {
        t.is(await outcome(method, url), `${status} ${url.replace('http', 'https')}`, method);
      }
    }
    t.is(await outcome('POST', 'http://plain.shop.example.com/refused'), '301 /a');
    t.is(await outcome('POST', 'http://plain.shop.example.com/'), '301 /b');

    const { summary, reasons } = await (await openDebugPort(t, gateway)).explain(`${CART_HOST}/`);
    t.regex(`${summary} ${reasons}`, /^301 .* other than GET or HEAD gets 308/);

    for (const origin of ['https://apps.test:30443', 'https://apps.test']) {
      await gateway.configure({ 'shared-hosts': `- {host: apps.test, url: "${origin}", redirect-http: true}` });
      t.is(await outcome('POST', 'http://apps.test:30080/shop/cart/x?y'), `308 ${origin}/shop/cart/x?y`, 'as url says');
    }
  });
}
