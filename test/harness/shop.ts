import { startBackend } from './backend.ts';
import { startGateway } from './gateway.ts';
import { route, service } from './objects.ts';

export const CART_HOST = 'http://cart.shop.example.com';
export const CART_MOUNT = 'http://apps.example.com/shop/cart';

/** A gateway with the Knative Service shop/cart, Ready and mounted. The other options are those of `route`. */
export async function startShop(t, settings = {}, { objects = [], handle, ...options } = {}) {
  const backend = await startBackend(t, 'cart-1', { handle });
  const gateway = await startGateway(t, {
    base: { 'shared-hosts': 'apps.example.com', ...settings },
    objects: [service('shop/cart-1', backend), route('shop/cart', 'cart-1', options), ...objects],
  });
  await gateway.ready('shop/cart');
  return Object.assign(gateway, { backend });
}
