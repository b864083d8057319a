// A setting that protects is never ignored, and counts even while config-portico is refused.
import test from 'ava';
import { describeSelector } from '../../../src/config/selector.ts';
import { exampleSettings } from '../../../src/settings/reference.ts';
import { DEFAULT_SETTINGS, parseSettings } from '../../../src/settings/settings.ts';
import { readSavedSettings, withProtectionsOf } from '../../../src/settings/stand-in.ts';
import { netPortico, yamlOf } from '../../harness/command.ts';
import { LAYOUTS, startGateway, testServices } from '../../harness/gateway.ts';
import { NEAR_MISSES } from '../../harness/near-misses.ts';
import { configMap, namespace, route, settings } from '../../harness/objects.ts';
import { FROM_OFFICE, OFFICE_RANGE } from '../../harness/policies.ts';

const SAVED = 'portico-last-good-settings';
const officeOnly = (name) =>
  `- namespace-selector: kubernetes.io/metadata.name=${name}\n  spec: {sourceRanges: [${OFFICE_RANGE}]}\n`;
const standIn = (good, unusable) =>
  withProtectionsOf({ ...unusable, 'route-shards': 'many' }, parseSettings(good).settings);

test('a near miss of a key that protects is refused, unless it asks for nothing', (t) => {
  for (const [written, meant] of NEAR_MISSES) {
    const errors = [`"${written}" is not a setting; write ${meant}`];
    t.deepEqual(parseSettings({ [written]: 'x' }), { settings: undefined, errors, warnings: [] });
    t.deepEqual(parseSettings({ [written]: ' ' }).errors, []);
  }
  t.regex(parseSettings({ sharedHosts: '- {host: a.test, private: true}' }).errors[0], /write shared-hosts/);
  for (const key of ['sharedHosts', 'extauthz-port', 'retry-policy', '_enforced-policies']) {
    t.deepEqual(parseSettings({ [key]: 'a.test' }).errors, [], key);
  }
});

test('a protecting setting that is indented into the example, an unknown key or the log template is refused', (t) => {
  const block = `enforced-policies: |\n${officeOnly('bank').replace(/^(?=.)/gm, '  ')}`;
  const example = exampleSettings();
  const { settings: meant } = parseSettings({ 'enforced-policies': officeOnly('bank') });
  for (const data of [
    { _example: example + block },
    { _example: block + example },
    { _example: example + block.replace(/^/gm, '  ') },
    { _example: example.replace('enforced-policies: ""', block) },
    { 'service-access-log-template': `%REQ(:PATH)%\n${block}` },
    { 'settings.yaml': block.replaceAll('\n', '\r\n') },
  ]) {
    t.regex(
      parseSettings(data).errors.join(),
      new RegExp(`^enforced-policies has no effect inside "${Object.keys(data)}"`),
    );
    t.deepEqual(readSavedSettings(data), meant);
    t.deepEqual(withProtectionsOf(data, DEFAULT_SETTINGS), meant);
  }
  t.deepEqual(parseSettings({ _example: example + block, 'enforced-policies': officeOnly('bank') }).errors, []);
});

test('require-policy is refused as a switch, which would be a selector that matches no namespace', (t) => {
  for (const text of ['true', 'Yes', 'all']) t.regex(parseSettings({ 'require-policy': text }).errors[0], /write \{\}/);
});

test('render refuses a near miss, and a setting beside data', async (t) => {
  const stdin = yamlOf({ ...settings({ enforcedPolicies: officeOnly('bank') }), 'require-policy': '{}' });
  const { code, stderr } = await netPortico(['render', '-'], { stdin });
  t.is(code, 1);
  t.regex(stderr, /has the field require-policy, which is not read; put settings under data/);
  t.regex(stderr, /"enforcedPolicies" is not a setting; write enforced-policies/);
});

test('a saved copy with a near miss opens, and reads it as the key that it resembles', (t) => {
  const rest = { 'shared-hosts': 'apps.example.com', 'extauthz-protocol': 'http' };
  t.deepEqual(
    readSavedSettings({ ...rest, extauthz_host: 'auth.test:80', privateDomains: 'corp.test' }),
    parseSettings({ ...rest, 'extauthz-host': 'auth.test:80', 'private-domains': 'corp.test' }).settings,
  );
  t.deepEqual(readSavedSettings({ ...rest, enforcedPolicies: '- unreadable' }), parseSettings(rest).settings);
});

test('settings that stand in keep their own protections, and gain those that can be read', (t) => {
  const required = (good, unusable) =>
    describeSelector(standIn({ 'require-policy': good }, { 'require-policy': unusable })['require-policy']);
  t.is(required('', 'tier=a'), 'tier=a');
  t.is(required('tier=a', ''), 'tier=a');
  t.is(required('tier=a', 'tier=b'), 'tier in (a,b)');
  t.is(required('tier notin (a,b),team', 'tier!=b'), 'tier!=b');
  t.is(required('tier=a', 'team=b'), '{}');

  const open = { 'identity-providers': '- {name: corp, issuer: "https://login.test"}' };
  const narrow = {
    'identity-providers': '- {name: corp, issuer: "https://login.test", allow: [{emailDomain: a.test}]}',
  };
  t.deepEqual(standIn(open, narrow), parseSettings(narrow).settings);
  t.deepEqual(standIn(narrow, open), parseSettings(narrow).settings);

  const [first, second] = [{ 'extauthz-host': 'first.test:80' }, { 'extauthz-host': 'second.test:80' }];
  t.deepEqual(standIn(first, second), parseSettings(first).settings);
  const lenient = { ...first, 'extauthz-failure-mode-allow': 'true', 'extauthz-listeners': 'external' };
  const exempting = (selector) => ({ ...first, 'extauthz-exempt-service-selector': selector });
  for (const lax of [lenient, exempting('public')]) {
    t.deepEqual(standIn(lax, second), parseSettings(first).settings);
    t.deepEqual(standIn(first, lax), parseSettings(first).settings);
    t.deepEqual(standIn(lax, lax), parseSettings(lax).settings);
  }
  t.deepEqual(standIn(exempting('a'), exempting('b')), parseSettings(exempting('a,b')).settings);
  // One exemption without the other would exempt more than was asked.
  const exemptions = { 'extauthz-exempt-namespace-selector': '=', 'extauthz-exempt-service-selector': 'public' };
  t.deepEqual(standIn({}, { ...second, ...exemptions }), parseSettings(second).settings);
});

for (const [layout, shards] of Object.entries(LAYOUTS)) {
  test.serial(
    `${layout}: a near miss that an earlier release saved protects only the Services that it names`,
    async (t) => {
      const names = ['bank', 'lab', 'shop'];
      const base = { 'route-shards': shards, 'use-remote-address': 'true', enforcedPolicies: officeOnly('bank') };
      const backends = await testServices(
        t,
        names.map((name) => `${name}/web`),
      );
      const objects = [
        configMap(SAVED, base),
        ...backends,
        ...names.flatMap((name) => [namespace(name), route(`${name}/app`, 'web')]),
      ];
      const gateway = await startGateway(t, { base, objects });
      const answers = (options) =>
        Promise.all(names.map((name) => gateway.reach(`http://app.${name}.example.com/`, options)));
      t.deepEqual(await answers(), [403, 'lab/web', 'shop/web']);
      t.regex((await gateway.event('InvalidSettings')).message, /write enforced-policies/);

      await gateway.configure({ 'enforced-policies': officeOnly('lab') });
      t.deepEqual(await answers(), [403, 403, 'shop/web']);
      t.deepEqual(await answers(FROM_OFFICE), ['bank/web', 'lab/web', 'shop/web']);
    },
  );
}
