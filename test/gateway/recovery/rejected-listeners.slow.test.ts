import test from 'ava';
import { findRefusedServerNames } from '../../../src/recovery/blame.ts';
import { eventually } from '../../harness/gateway.ts';
import { site, startTlsGateway } from '../../harness/tls-gateway.ts';
import { XdsRelay } from '../../harness/xds-relay.ts';

/** Every TLS chain names this type. */
const COMMON_FAULT = { listeners: { DownstreamTlsContext: 'DownstreamTlsContexX' } };

/** A gateway that serves old.test, and whose refusals are left to the test to look into. */
async function relayed(t) {
  const relay = new XdsRelay();
  const gateway = await startTlsGateway(t, { intercept: relay.intercept(t) });
  const host = async (name) => [
    await gateway.secret(`shop/${name}`, `${name}.test`),
    site(`shop/${name}`, `${name}.test`, name),
  ];
  await gateway.apply(await host('old'));
  await gateway.ready('shop/old');
  const { translator, xds } = gateway.reconciler;
  /** Gives the translator server names that no KIngress has, so that no remedy takes them away again. */
  const serve = (names) => {
    const tls = new Map(names.map((name) => [`${name}.test`, { ExternalIP: { secret: `shop/${name}` } }]));
    Array.from(translator.apply({ sections: [], tls }, undefined));
  };
  const search = (afterTrial = () => {}) => {
    const [stream] = xds.gateways;
    const observed = {
      held: (type) => stream.held(type),
      trialListener: (listener) => stream.trialListener(listener).finally(afterTrial),
    };
    return findRefusedServerNames(observed, translator, 'external-https');
  };
  return { relay, gateway, serve, search };
}

/** Protobuf refuses a string that is not UTF-8. */
const spoil = (...names) => ({ listeners: Object.fromEntries(names.map((name) => [name, `\xff${name.slice(1)}`])) });

test('refused server names are found among many, and names that the gateway holds are not suspected', async (t) => {
  const { relay, gateway, serve, search } = await relayed(t);
  relay.damage = spoil('new3.test', 'shop/new7', 'old.test');
  serve(Array.from({ length: 10 }, (_, index) => `new${index}`));
  const rejected = await search();
  t.deepEqual(
    rejected.map(({ group, name, secret }) => `${group} ${name} ${secret}`),
    ['external new3.test shop/new3', 'external new7.test shop/new7'],
  );
  t.regex(rejected[0].message, /\w/);
  t.is(await gateway.presented('old.test'), 'shop/old');
  await eventually('the trial listener to go', async () => {
    const warming = await gateway.admin('/stats?filter=total_listeners_warming');
    return warming.includes(': 0') && !(await gateway.admin('/listeners')).includes('trial');
  });
});

test('a fault that every TLS chain has is blamed on no server name', async (t) => {
  const { relay, serve, search } = await relayed(t);
  relay.damage = COMMON_FAULT;
  serve(['new']);
  t.deepEqual(await search(), []);
});

test('a common fault that begins during the search is blamed on no server name', async (t) => {
  const { relay, serve, search } = await relayed(t);
  serve(['new']);
  const beginFault = () => {
    relay.damage = COMMON_FAULT;
  };
  t.deepEqual(await search(beginFault), []);
});

test('the search also works on a new gateway, which turns ready once the name is withdrawn', async (t) => {
  const { relay, gateway, serve, search } = await relayed(t);
  const { translator, xds } = gateway.reconciler;
  const [former] = xds.gateways;
  relay.damage = spoil('new.test');
  serve(['new']);
  const started = gateway.restartEnvoy();
  await eventually(
    'the refusal',
    () => xds.gateways[0] !== former && xds.gateways[0]?.syncStates().listeners?.rejected,
  );
  t.like(await search(), [{ name: 'new.test' }]);
  t.regex(await gateway.admin('/ready'), /INITIALIZING/);
  Array.from(translator.apply({ sections: [], tls: new Map([['new.test', undefined]]) }, undefined));
  xds.push();
  await started;
  t.is(await gateway.presented('old.test'), 'shop/old');
});
