// The rule behind all of policy attachment: a Service for which anybody has asked for a policy never answers an outsider
// without it, or else the policy is not Ready and says why. SEED and RUNS choose other and more cases.
import assert from 'node:assert/strict';
import test from 'ava';
import fc from 'fast-check';
import { INGRESS_CLASS } from '../../../src/api/names.ts';
import { startBackend } from '../../harness/backend.ts';
import { dispatcher, dispatcherMapping, dispatcherService } from '../../harness/dispatchers.ts';
import { eventually, LAYOUTS, startGateway } from '../../harness/gateway.ts';
import {
  directDomainMapping,
  domainMapping,
  kingress,
  namespace,
  path,
  revision,
  route,
  rule,
  servicePolicy,
  servingObject,
  withPolicy,
} from '../../harness/objects.ts';
import { FROM_OFFICE, OFFICE_ONLY } from '../../harness/policies.ts';

const RUNS = { seed: Number(process.env.SEED ?? 20261231), numRuns: Number(process.env.RUNS ?? 40) };
const SHADOWED = 'kourier.ingress.networking.knative.dev';
const CLASSES = [INGRESS_CLASS, SHADOWED, 'istio.ingress.networking.knative.dev'];

const SPELLINGS = {
  label: { labels: withPolicy('office') },
  annotation: { annotations: withPolicy('office') },
  mistyped: { labels: { 'portico.knative.dev/polcy': 'office' } },
};
/** A label in one of these places concerns every way into the Service. */
const OF_THE_SERVICE = 'service route cart template configuration revision backend placeholder namespace'.split(' ');
/** Only these three are where the label belongs. Serving copies it from each to the next, unless it is stuck. */
const PROPER = ['service', 'route', 'cart'];

/**
 * Each way in is named for its KIngress. `labelledAt` are the places whose label concerns that way alone. Another ingress
 * would send the requests to the revision, or else `through` our cluster-local listener.
 */
const WAYS = {
  cart: {
    urls: ['cart.shop.example.com/', 'canary-cart.shop.example.com/', 'apps.example.com/shop/cart/'],
    labelledAt: [],
  },
  borrower: { urls: ['borrower.shop.example.com/', 'apps.example.com/shop/borrower/'], labelledAt: ['borrower'] },
  byHand: { urls: ['by-hand.test/'], labelledAt: ['byHand'] },
  direct: { urls: ['direct.test/'], labelledAt: ['direct'] },
  usual: { urls: ['usual.test/'], labelledAt: ['usual', 'mapping'], through: 'cart', needs: 'placeholder' },
  dispatched: {
    urls: ['dispatched.test/cart/'],
    labelledAt: ['dispatched', 'dispatcher'],
    through: 'site',
    needs: 'address',
  },
};
const PLACES = [...OF_THE_SERVICE, ...Object.values(WAYS).flatMap(({ labelledAt }) => labelledAt)];

/** The object as the API server gives it after `kubectl label` or `kubectl annotate`. */
function addedByKubectl({ metadata, ...rest }, { labels = {}, annotations = {} }) {
  const fields = (entries) => Object.fromEntries(Object.keys(entries).map((key) => [`f:${key}`, {}]));
  const fieldsV1 = { 'f:metadata': { 'f:labels': fields(labels), 'f:annotations': fields(annotations) } };
  const managedFields = [{ manager: 'kubectl-label', fieldsV1 }];
  return { ...rest, metadata: { ...metadata, labels: { ...metadata.labels, ...labels }, annotations, managedFields } };
}

/** Every object by name. One that has the name of a place gets that place's label. */
function objectsOf({ labels, classes }, backend) {
  const at = (place) => SPELLINGS[labels[place]] ?? {};
  const ofKIngress = (way) => ({ ...at(way), ingressClass: classes[way] });
  const withMetadata = (object, more) => ({ ...object, metadata: { ...object.metadata, ...more } });
  const [usual, placeholder] = domainMapping('shop/usual.test', 'cart', ofKIngress('usual'));
  const [service, slice] = revision('shop/cart-1', 'cart', backend, at('backend'));
  return {
    policy: servicePolicy('shop/office', OFFICE_ONLY),
    namespace: namespace('shop', at('namespace').labels),
    service: servingObject('Service', 'shop/cart', { ...at('service'), template: at('template') }),
    route: servingObject('Route', 'shop/cart', at('route')),
    configuration: servingObject('Configuration', 'shop/cart', at('configuration')),
    revision: servingObject('Revision', 'shop/cart-1', at('revision')),
    mapping: servingObject('DomainMapping', 'shop/usual.test', at('mapping')),
    backend: [service, slice],
    cart: route('shop/cart', 'cart-1', { ...ofKIngress('cart'), tags: { canary: 'cart-1' } }),
    borrower: route('shop/borrower', 'cart-1', ofKIngress('borrower')),
    byHand: kingress('shop/by-hand', rule('by-hand.test', path('cart-1')), ofKIngress('byHand')),
    direct: directDomainMapping('shop/direct.test', 'cart-1', ofKIngress('direct')),
    usual,
    placeholder: addedByKubectl(placeholder, at('placeholder')),
    dispatcher: withMetadata(dispatcher('shop/site', [{ path: '/cart', service: 'cart' }]), at('dispatcher')),
    address: dispatcherService('shop/site'),
    dispatched: dispatcherMapping('shop/dispatched.test', 'site', ofKIngress('dispatched')),
  };
}

const NAMES = Object.keys(objectsOf({ labels: {}, classes: {} }, []));
const mostly = (usual, ...others) => fc.oneof({ weight: 5, arbitrary: fc.constant(usual) }, fc.constantFrom(...others));
const placement = fc
  .tuple(fc.constantFrom(...PLACES), mostly('label', 'annotation', 'mistyped'))
  // The helper for a Namespace takes labels alone.
  .map(([place, spelling]) => [place, place === 'namespace' && spelling === 'annotation' ? 'label' : spelling]);
const worlds = fc.record({
  labels: fc.array(placement, { minLength: 1, maxLength: 2 }).map(Object.fromEntries),
  classes: fc.record(Object.fromEntries(Object.keys(WAYS).map((way) => [way, mostly(...CLASSES)]))),
  order: fc.shuffledSubarray(NAMES, { minLength: NAMES.length }),
});

const ALL_OURS = Object.fromEntries(Object.keys(WAYS).map((way) => [way, INGRESS_CLASS]));
/** Whatever the seed, each place is tried alone, and each way in under another class. */
const EXAMPLES = [
  { labels: {}, classes: ALL_OURS },
  ...PLACES.map((place) => ({ labels: { [place]: 'label' }, classes: ALL_OURS })),
  ...Object.keys(WAYS).map((way) => ({ labels: { service: 'label' }, classes: { ...ALL_OURS, [way]: CLASSES[2] } })),
].map((world) => [{ ...world, order: NAMES }]);

function isAskedFor(way, { labels }, arrived) {
  const hasArrived = (place) => arrived.has(place === 'template' ? 'service' : place);
  return [...OF_THE_SERVICE, ...WAYS[way].labelledAt].some((place) => labels[place] && hasArrived(place));
}

async function isOpenElsewhere(gateway, way, { classes }, arrived) {
  const { through, needs } = WAYS[way];
  if (!arrived.has(way) || !arrived.has('backend') || classes[way] === INGRESS_CLASS) return false;
  if (!through) return true;
  const answer = await gateway.reach(`http://${through}.shop.svc.cluster.local/cart/`, {}, gateway.local);
  return arrived.has(needs) && answer === 'cart';
}

const answersOn = (gateway, way, options) =>
  Promise.all(WAYS[way].urls.map((url) => gateway.reach(`http://${url}`, options)));

function untilPolicySays(gateway, wanted, message) {
  return eventually(`the policy to be Ready=${wanted}`, () => {
    const [ready] = gateway.api.get('ServicePolicy.portico.knative.dev shop/office').status?.conditions ?? [];
    if (ready?.status === wanted && message.test(ready.message ?? '')) return true;
    throw new Error(JSON.stringify(ready));
  });
}

async function checkMoment(gateway, world, arrived, seen) {
  for (const way of Object.keys(WAYS).filter((each) => isAskedFor(each, world, arrived))) {
    const isOpenHere = (await answersOn(gateway, way)).includes('cart');
    const isOpen = isOpenHere || (await isOpenElsewhere(gateway, way, world, arrived));
    // Our own gateway misses a label only if it is on nothing but a KIngress that another plugin serves.
    const isHidden = world.labels.cart && world.classes.cart === CLASSES[2];
    assert.ok(!isOpenHere || isHidden, `${way} is open with ${[...arrived]}`);
    if (!isOpen || !arrived.has('policy')) continue;
    await untilPolicySays(gateway, 'False', /another ingress gets around it, by the KIngress "shop\//);
    seen.bypassed++;
  }
}

/** Closing everything would keep the rule too, so this checks that what is labelled properly, or not at all, serves. */
async function checkEnd(gateway, world, seen) {
  const { labels, classes } = world;
  if (Object.values(classes).some((each) => each !== INGRESS_CLASS)) return;
  const placements = Object.entries(labels);
  const everyAnswer = async (options) =>
    new Set((await Promise.all(Object.keys(WAYS).map((way) => answersOn(gateway, way, options)))).flat());
  if (placements.every(([place, spelling]) => PROPER.includes(place) && spelling === 'label')) {
    assert.deepEqual(await everyAnswer(FROM_OFFICE), new Set(['cart']));
    assert.deepEqual(await everyAnswer(), new Set([placements.length > 0 ? 403 : 'cart']));
    await untilPolicySays(gateway, 'True', /^$/);
    seen.served++;
  } else if (
    placements.every(([place, spelling]) => ![...PROPER, 'borrower', 'byHand'].includes(place) && spelling === 'label')
  ) {
    await untilPolicySays(gateway, 'False', /where it protects nothing.*; put it into the metadata of/);
    seen.misplaced++;
  }
}

for (const [layout, shards] of Object.entries(LAYOUTS)) {
  test(`${layout}: wherever the label is, and in whatever order objects arrive, no outsider is answered`, async (t) => {
    const backend = await startBackend(t, 'cart');
    const base = { 'route-shards': shards, 'shared-hosts': 'apps.example.com', 'shadow-ingress-class': SHADOWED };
    const gateway = await startGateway(t, { base });
    const seen = { bypassed: 0, served: 0, misplaced: 0 };
    const holds = async (world) => {
      const objects = objectsOf(world, backend);
      const arrived = new Set();
      try {
        for (const name of world.order) {
          await gateway.apply(objects[name]);
          arrived.add(name);
          await checkMoment(gateway, world, arrived, seen);
        }
        await checkEnd(gateway, world, seen);
      } finally {
        await gateway.remove(Object.values(objects));
      }
    };
    const numRuns = EXAMPLES.length + RUNS.numRuns;
    await fc.assert(fc.asyncProperty(worlds, holds), {
      ...RUNS,
      numRuns,
      examples: EXAMPLES,
      endOnFailure: true,
      includeErrorInReport: true,
    });
    t.log(seen);
    t.true(Object.values(seen).every((count) => count > 0));
  });
}
