// What serves, and what is said, when things change again after a gateway has rejected them.
import test from 'ava';
import { notices } from '../../../src/reconciler/notices.ts';
import { startAuthorizer } from '../../harness/authorizer.ts';
import { eventually } from '../../harness/gateway.ts';
import { configMap, settings } from '../../harness/objects.ts';
import { routingTable } from '../../harness/table.ts';
import { site, startTlsGateway } from '../../harness/tls-gateway.ts';
import { XdsRelay } from '../../harness/xds-relay.ts';

const rejection = (subject, version) =>
  configMap('portico-rejections', {
    'rejections.json': JSON.stringify({ [subject]: { version, message: 'no good', count: 1, at: Date.now() } }),
  });

/** A gateway that presents the certificate `good`, and has rejected a renewal of it. */
async function withRejectedRenewal(t) {
  const relay = new XdsRelay();
  const gateway = await startTlsGateway(t, { intercept: relay.intercept(t) });
  await gateway.apply(await gateway.secret('shop/cert', 'a.test', { label: 'good' }), site('shop/a', 'a.test', 'cert'));
  await gateway.ready('shop/a');
  relay.damage = { secrets: {} };
  const refusals = () => gateway.events.filter(({ reason }) => reason === 'GatewayRejected').length;
  /** The gateway does not see the renewal before `meanwhile` has ended. */
  async function renew(meanwhile = () => {}) {
    const secret = await gateway.secret('shop/cert', 'a.test', { label: 'rejected' });
    const key = atob(secret.data['tls.key']).trim();
    relay.damage.secrets[key] = key.replace('\nM', '\n!');
    const before = refusals();
    relay.dropped = ['secrets'];
    gateway.api.apply(secret);
    await meanwhile();
    relay.dropped = [];
    await gateway.restartEnvoy();
    await eventually('the refusal', () => refusals() > before);
    await gateway.settled();
    return secret;
  }
  return { gateway, renew, rejected: await renew() };
}

for (const [when, delayMs] of Object.entries({ 'at once': 0, later: 120_000 })) {
  test.serial(`the last good certificate outlives a second rejected renewal that comes ${when}`, async (t) => {
    const { gateway, renew } = await withRejectedRenewal(t);
    const copies = () => Object.keys(gateway.stored('Secret', 'portico-last-good-certificates')?.data ?? {}).length;
    await eventually('the copy', () => copies() === 1);
    await gateway.skip(delayMs);
    await renew(() => eventually('the copy to go', () => copies() === 0));
    await gateway.restartEnvoy();
    t.is(await gateway.presented('a.test'), 'good');
  });
}

test.serial('a rejected certificate does not stand in for a broken one', async (t) => {
  const { gateway, rejected } = await withRejectedRenewal(t);
  await gateway.apply({ ...rejected, data: { ...rejected.data, 'tls.key': btoa('not a key') } });
  await gateway.restartEnvoy();
  t.is(await gateway.presented('a.test'), 'good');
});

test.serial('a first authorization server that is rejected after it was saved is not said to be off', async (t) => {
  const gateway = await startTlsGateway(t, { objects: [site('shop/a', 'a.test')] });
  const savedServer = () => gateway.stored('ConfigMap', 'portico-last-good-settings')?.data['extauthz-host'];
  await gateway.configure((await startAuthorizer(t, 'http')).settings);
  await eventually('the copy', savedServer);
  await gateway.apply(rejection('settings', gateway.stored('ConfigMap', 'config-portico').metadata.resourceVersion));
  await eventually('the earlier settings to be saved', () => !savedServer());
  t.is(await gateway.reach('http://a.test/'), 503);
  t.false(gateway.events.some(({ reason }) => reason === 'AuthorizationOff'));
});

test('an old rejection is not blamed for a provider whose keys are unknown', (t) => {
  const providers = settings({ 'identity-providers': '- {name: corp, issuer: "https://login.test"}' });
  const { reconciler } = routingTable(providers, rejection('provider corp', 'of another issuer'));
  t.teardown(() => reconciler.stop());
  t.deepEqual(notices(reconciler), []);
});

test.serial('a rejected cluster that is wanted again before its removal is tried again', async (t) => {
  const relay = new XdsRelay();
  const gateway = await startTlsGateway(t, { intercept: relay.intercept(t) });
  // In protobuf, a connect timeout of 5 s becomes one of 0 s.
  relay.damage = { clusters: { '\x22\x02\x08\x05': '\x22\x02\x08\x00' } };
  await gateway.apply(site('shop/a', 'a.test'));
  t.like(await gateway.until('shop/a', 'False'), { reason: 'GatewayRejected' });
  await gateway.event('GatewayRejected');
  await gateway.settled();
  relay.damage = {};
  await gateway.remove(gateway.stored('ConfigMap', 'portico-rejections'));
  t.is(await gateway.reach('http://a.test/'), 'shop');
});
