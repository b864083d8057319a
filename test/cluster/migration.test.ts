import test from 'ava';
import { INGRESS_CLASS } from '../../src/api/names.ts';
import { kingress, path, rule, service } from '../harness/objects.ts';
import { porticoCluster } from '../harness/portico-cluster.ts';
import { waitFor } from '../harness/wait.ts';

const KOURIER = 'kourier.ingress.networking.knative.dev';
const KOURIER_GATEWAY = { ingress: [{ domainInternal: 'kourier-internal.kourier-system.svc.cluster.local' }] };

test('a shadowed KIngress is served untouched, then proven anew, and can be deleted without Kourier', async (t) => {
  const portico = await porticoCluster({ settings: { 'shadow-ingress-class': KOURIER } });
  t.teardown(portico.stop);
  const kubectl = (...args) => portico.cluster.kubectl(['--namespace=shop', ...args]);
  const patch = (name, change, ...flags) =>
    kubectl('patch', 'kingress', name, '--type=merge', `--patch=${JSON.stringify(change)}`, ...flags);
  const answers = (name, expected) =>
    waitFor(`${name} to give ${expected}`, async () => (await portico.reach(`http://${name}.test/`)) === expected);
  const classed = (name, options) => kingress(`shop/${name}`, rule(`${name}.test`, path('cart')), options);

  await portico.apply(service('shop/cart', await portico.backend(t, 'cart')));
  for (const name of ['moved', 'stuck']) {
    await portico.apply(classed(name, { ingressClass: KOURIER }));
    await patch(name, { metadata: { finalizers: ['ingresses.networking.internal.knative.dev'] } });
    const conditions = [{ type: 'Ready', status: 'True', lastTransitionTime: '2020-01-01T00:00:00Z' }];
    const status = { observedGeneration: 1, conditions, privateLoadBalancer: KOURIER_GATEWAY };
    await patch(name, { status }, '--subresource=status');
    await answers(name, 'cart');
  }
  const untouched = await portico.object('shop/stuck');
  t.deepEqual(untouched.status.privateLoadBalancer, KOURIER_GATEWAY);

  await portico.apply(classed('moved'));
  await waitFor('a status of ours', async () => {
    const { status } = await portico.object('shop/moved');
    return status.privateLoadBalancer.ingress[0].domainInternal.startsWith('portico-internal.');
  });
  await portico.ready('shop/moved');
  t.is((await portico.object('shop/moved')).metadata.finalizers, undefined);
  t.deepEqual(await portico.object('shop/stuck'), untouched);

  await kubectl('delete', 'kingress', 'stuck', '--wait=false');
  await answers('stuck', 404);
  await kubectl(
    'annotate',
    '--overwrite',
    'kingress',
    'stuck',
    `networking.knative.dev/ingress.class=${INGRESS_CLASS}`,
  );
  await waitFor('the deletion to finish', async () => !(await kubectl('get', 'kingress')).includes('stuck'));

  await portico.apply(classed('moved', { ingressClass: 'another' }));
  await answers('moved', 404);
});
