// What the controller stores is written under the shipped RBAC, and is enough for pods that have seen none of the past.
import { X509Certificate } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import test from 'ava';
import { EVENTS } from '../../src/api/names.ts';
import { PASS, startAuthorizer } from '../harness/authorizer.ts';
import { testAuthority, tlsSecret } from '../harness/certificates.ts';
import { send } from '../harness/client.ts';
import { route, service, settings } from '../harness/objects.ts';
import { controllers, deletePod, gateways, listenerOf, quickApi, roles, site } from '../harness/pods.ts';
import { porticoCluster } from '../harness/portico-cluster.ts';
import { site as tlsSite } from '../harness/tls-gateway.ts';
import { waitFor } from '../harness/wait.ts';
import { XdsRelay } from '../harness/xds-relay.ts';

const SHARED = { 'shared-hosts': 'apps.example.com' };
const relay = new XdsRelay();
let portico;
let cluster;
let api;
/** New xDS streams lead to this replica while it is there, and otherwise to each ready one in turn. */
let pinned;
let dials = 0;

test.before(async () => {
  portico = await porticoCluster({
    settings: SHARED,
    prepare(started) {
      cluster = started;
      return relay.inCluster(cluster, () => {
        const ready = controllers(cluster).filter((pod) => pod.ready);
        return ready.includes(pinned) ? pinned : ready[dials++ % ready.length];
      });
    },
  });
  api = quickApi(cluster);
  await portico.apply(service('shop/web', await portico.backend(undefined, 'web')));
});
test.after.always(() => portico?.stop());
test.afterEach.always(() => {
  pinned = undefined;
});

const stored = (path) => cluster.client.get(`/api/v1/namespaces/knative-serving/${path}`);
const savedCertificates = async () => Object.keys((await stored('secrets/portico-last-good-certificates'))?.data ?? {});
const savedSettings = async () => (await stored('configmaps/portico-last-good-settings'))?.data;

const onEachGateway = (ask) => Promise.all(gateways(cluster).map((pod) => ask(listenerOf(pod))));
const answers = (url, options) => onEachGateway((listener) => portico.reach(url, options, listener));

const untilEqual = (what, read, expected) =>
  waitFor(what, async () => {
    const found = await read();
    if (!isDeepStrictEqual(found, expected)) throw new Error(`found ${JSON.stringify(found)}`);
    return true;
  });

/** Deletes pods of one Deployment, and waits until two others are ready. */
async function replace(podsOf, old = podsOf(cluster)) {
  await Promise.all(old.map((pod) => deletePod(cluster, pod)));
  await waitFor('new pods', () => podsOf(cluster).filter((pod) => pod.ready && !old.includes(pod)).length === 2);
}

/** The controllers go first, so that no new gateway hears from one that remembers. */
async function replaceEverything() {
  await replace(controllers);
  await replace(gateways);
}

/** New gateways have no earlier configuration, so they show what this replica serves and nothing else. */
async function newGatewaysOnFollower() {
  pinned = (await roles(cluster)).follower;
  // Gateways that are draining keep their streams, and must not tell the leader of a rejection.
  relay.disconnect();
  await replace(gateways);
}

test.serial('the last good certificates outlive every pod, and their copies go when they are mended', async (t) => {
  const authority = await testAuthority();
  const damage = { key: { key: 'not a key' }, certificate: { certificate: 'not a certificate' } };
  const names = Object.keys(damage);
  const renew = async (name, more) => {
    const issued = await authority.issue([`${name}.test`]);
    await portico.apply(tlsSecret('shop', name, { ...issued, ...more }));
    return new X509Certificate(issued.certificate).fingerprint256;
  };
  const presented = (name) =>
    onEachGateway(async (listener) => {
      const { certificate } = await send(listener, `https://${name}.test/`, { ca: authority.certificate });
      return certificate.fingerprint256;
    });
  const copies = async () => (await savedCertificates()).length;

  const good = {};
  for (const name of names) {
    good[name] = await renew(name);
    await api.put(tlsSite(`shop/${name}`, `${name}.test`, name));
    await portico.ready(`shop/${name}`);
    await renew(name, damage[name]);
  }
  await untilEqual('two copies', copies, 2);
  await replaceEverything();
  for (const name of names) t.deepEqual(await presented(name), [good[name], good[name]], `with a broken ${name}`);

  for (const [index, name] of names.entries()) {
    const mended = await renew(name);
    await untilEqual('the new certificate', () => presented(name), [mended, mended]);
    await untilEqual('its copy to go', copies, names.length - index - 1);
  }
});

test.serial('an earlier generation serves on after the follower is replaced, and after every pod is', async (t) => {
  const reached = () => answers('http://flip.example.com/');
  await api.put(site('flip', 'web'));
  await portico.ready('shop/flip');
  await api.put(service('shop/next', []), site('flip', 'next'));
  await portico.until('shop/flip', 'Unknown', /an earlier generation serves/);

  await replace(controllers, [(await roles(cluster)).follower]);
  await newGatewaysOnFollower();
  t.deepEqual(await reached(), ['web', 'web']);
  await replaceEverything();
  t.deepEqual(await reached(), ['web', 'web']);

  await portico.apply(service('shop/next', await portico.backend(t, 'next')));
  await portico.ready('shop/flip');
  await untilEqual('the new generation', reached, ['next', 'next']);
  t.false('portico.knative.dev/earlier-generations' in (await portico.object('shop/flip')).status.annotations);
});

test.serial('a follower records what its gateways reject, and the leader reports it', async (t) => {
  const names = ['first', 'second'];
  await api.put(names.map((name) => site(name, 'web')));
  await portico.ready(...names.map((name) => `shop/${name}`));
  await newGatewaysOnFollower();

  // The first rejection creates the ConfigMap and the second updates it, and each needs its own permission.
  for (const name of names) {
    await api.put(site(name, 'web', { appendHeaders: { mark: 'POISON' } }));
    t.like(await portico.until(`shop/${name}`, 'False'), { reason: 'GatewayRejected' });
    t.deepEqual(await answers(`http://${name}.example.com/`), ['web', 'web']);
  }
  const record = JSON.parse((await stored('configmaps/portico-rejections')).data['rejections.json']);
  t.deepEqual(Object.keys(record).sort(), ['owner shop/first', 'owner shop/second']);
  t.deepEqual([...new Set([...relay.streams].map(({ target }) => target))], [pinned.name]);
  await api.drop(names.map((name) => site(name, 'web')));
});

test.serial('deleting config-portico opens nothing, also after every pod is replaced', async (t) => {
  const mount = 'http://apps.example.com/shop/cart/';
  const authorizer = await startAuthorizer(t, 'http', { address: cluster.nodeAddress });
  const written = { ...SHARED, ...authorizer.settings };
  await api.put(route('shop/cart', 'web'));
  await portico.ready('shop/cart');
  await cluster.configure(authorizer.settings);
  await untilEqual('the settings to be saved', savedSettings, written);
  await untilEqual('authorization', () => answers(mount), [401, 401]);

  await portico.remove(settings({}));
  const event = await waitFor('an Event', async () => {
    const events = await cluster.client.list(EVENTS, { namespace: 'knative-serving' });
    return events.find(({ reason }) => reason === 'InvalidSettings');
  });
  t.regex(event.message, /^config-portico does not exist; .* stay in force/);

  await replaceEverything();
  // A new KIngress that turns Ready shows that a new leader is at work.
  await api.put(route('shop/late', 'web'));
  await portico.ready('shop/late');
  for (const url of [mount, 'http://cart.shop.example.com/']) {
    t.deepEqual(await answers(url), [401, 401], url);
    t.deepEqual(await answers(url, PASS), ['web', 'web'], url);
  }
  t.deepEqual(await savedSettings(), written);
});
