// One stream, driven by hand through orders of messages that a real Envoy produces only now and then.
import { setTimeout as sleep } from 'node:timers/promises';
import { create } from '@bufbuild/protobuf';
import test from 'ava';
import { Resources } from '../../../src/envoy/resources.ts';
import { DeltaDiscoveryRequestSchema } from '../../../src/generated/envoy/service/discovery/v3/discovery_pb.js';
import { GatewayStream } from '../../../src/xds/gateway-stream.ts';
import { eventually } from '../../harness/gateway.ts';

const LINGER_MS = 10;

/** `content` gives resources as `'type name': text`. */
function open(t, content) {
  const resources = new Resources();
  const nonces = new Map();
  const sent = [];
  const rejected = [];
  const stream = new GatewayStream({
    pod: 'gateway',
    envoyVersion: '',
    resources,
    lingerMs: LINGER_MS,
    events: { pushed() {}, acknowledged() {}, rejected: (_, type, { name }) => rejected.push(`${type} ${name}`) },
    write(type, nonce, update) {
      nonces.set(type, [...(nonces.get(type) ?? []), nonce]);
      sent.push(
        [type, ...update.resources.map(({ name }) => name), ...update.removed.map((name) => `-${name}`)].join(' '),
      );
    },
  });
  resources.observe(stream);
  t.teardown(() => stream.close());
  const ask = (type, request = {}) => stream.receive(type, create(DeltaDiscoveryRequestSchema, request));
  const peer = {
    sent,
    rejected,
    ask,
    /** The responses since the last call. */
    news: () => sent.splice(0),
    answer: (type, request) => ask(type, { responseNonce: nonces.get(type).shift(), ...request }),
    version: (type, name) => resources.get(type, name).version,
    change(changes) {
      for (const [key, text] of Object.entries(changes)) {
        if (text) resources.set(...key.split(' '), Buffer.from(text));
        else resources.delete(...key.split(' '));
      }
      stream.advance();
    },
  };
  peer.change(content);
  return peer;
}

const ONE_BACKEND = { 'clusters svc.shop/a': '1', 'endpoints svc.shop/a': '1', 'listeners l': '1', 'routes r': 'to a' };

function configured(t) {
  const peer = open(t, ONE_BACKEND);
  peer.ask('clusters');
  peer.ask('endpoints', { resourceNamesSubscribe: ['svc.shop/a'] });
  for (const type of ['endpoints', 'clusters']) peer.answer(type);
  peer.ask('listeners');
  peer.answer('listeners');
  peer.ask('routes', { resourceNamesSubscribe: ['r'] });
  peer.answer('routes');
  peer.news();
  return peer;
}

test('a route waits for the ACK of its cluster, and the old cluster for the ACK of the route', async (t) => {
  const peer = configured(t);
  peer.change({
    'clusters svc.shop/b': '1',
    'endpoints svc.shop/b': '1',
    'routes r': 'to b',
    'clusters svc.shop/a': '',
    'endpoints svc.shop/a': '',
  });
  t.deepEqual(peer.news(), ['clusters svc.shop/b']);
  peer.ask('endpoints', { resourceNamesSubscribe: ['svc.shop/b'] });
  t.deepEqual(peer.news(), ['endpoints svc.shop/b']);
  peer.answer('clusters');
  await sleep(5 * LINGER_MS);
  t.deepEqual(peer.news(), ['routes r']);
  peer.answer('routes');
  await eventually('the removal', () => peer.sent.length);
  t.deepEqual(peer.news(), ['clusters -svc.shop/a']);
});

test('the first request for a wildcard is answered even when there is nothing', (t) => {
  const peer = open(t, {});
  peer.ask('clusters');
  t.deepEqual(peer.news(), ['clusters']);
});

test('a subscription is honoured with a stale nonce, and what it names is sent again', (t) => {
  const peer = configured(t);
  peer.ask('endpoints', { responseNonce: 'stale', resourceNamesSubscribe: ['svc.shop/a'] });
  t.deepEqual(peer.news(), ['endpoints svc.shop/a']);
  peer.answer('endpoints', { resourceNamesUnsubscribe: ['svc.shop/a'] });
  peer.change({ 'endpoints svc.shop/a': '2' });
  t.deepEqual(peer.news(), []);
});

test('endpoints that do not exist are answered as empty, so that no cluster is left warming', (t) => {
  const peer = configured(t);
  peer.ask('endpoints', { resourceNamesSubscribe: ['gone'] });
  t.deepEqual(peer.news(), ['endpoints gone']);
});

test('after a reconnect, a cluster that has changed gets its unchanged endpoints again', (t) => {
  const peer = open(t, ONE_BACKEND);
  peer.ask('clusters', { initialResourceVersions: { 'svc.shop/a': 'of an older release' } });
  peer.ask('endpoints', {
    resourceNamesSubscribe: ['svc.shop/a'],
    initialResourceVersions: { 'svc.shop/a': peer.version('endpoints', 'svc.shop/a') },
  });
  t.deepEqual(peer.news(), ['clusters svc.shop/a', 'endpoints svc.shop/a']);
});

test('after a reconnect, a cluster that is gone stays until the gateway has taken routes without it', async (t) => {
  const peer = open(t, ONE_BACKEND);
  peer.ask('clusters', {
    initialResourceVersions: { 'svc.shop/a': peer.version('clusters', 'svc.shop/a'), 'svc.shop/old': '1' },
  });
  peer.ask('listeners', { initialResourceVersions: { l: peer.version('listeners', 'l') } });
  peer.ask('routes', { resourceNamesSubscribe: ['r'], initialResourceVersions: { r: 'to old' } });
  for (const type of ['clusters', 'listeners']) peer.answer(type);
  await sleep(5 * LINGER_MS);
  t.deepEqual(peer.news(), ['clusters', 'listeners', 'routes r']);
  peer.answer('routes');
  await eventually('the removal', () => peer.sent.length);
  t.deepEqual(peer.news(), ['clusters -svc.shop/old']);
});

test('a NACK of several resources is narrowed to one, which is not sent again until it changes', (t) => {
  const peer = configured(t);
  const nack = { errorDetail: { message: 'bad' } };
  peer.change({ 'listeners good': '1', 'listeners bad': '1' });
  peer.answer('listeners', nack);
  peer.answer('listeners');
  peer.answer('listeners', nack);
  t.deepEqual(peer.news(), ['listeners good bad', 'listeners good', 'listeners bad']);
  t.deepEqual(peer.rejected, ['listeners bad']);
  peer.change({ 'listeners bad': '2' });
  t.deepEqual(peer.news(), ['listeners bad']);
});

test('a changed cluster that is sent again after a NACK gets its endpoints again', (t) => {
  const peer = configured(t);
  peer.change({ 'clusters svc.shop/a': '2', 'clusters svc.shop/bad': '1' });
  t.deepEqual(peer.news(), ['clusters svc.shop/a svc.shop/bad', 'endpoints svc.shop/a']);
  peer.answer('endpoints');
  peer.answer('clusters', { errorDetail: { message: 'bad' } });
  t.deepEqual(peer.news(), ['clusters svc.shop/a', 'clusters svc.shop/bad', 'endpoints svc.shop/a']);
});
