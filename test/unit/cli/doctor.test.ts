// The checks of doctor that read the API server, on one that only serves objects.
import test from 'ava';
import { DEFAULT_INSTALLATION, SAVED_SETTINGS_NAME } from '../../../src/api/names.ts';
import { previewUpgrade } from '../../../src/cli/doctor.ts';
import { checkPrivateService } from '../../../src/diagnostics/doctor/load-balancers.ts';
import { checkOtherPlugins } from '../../../src/diagnostics/doctor/other-plugins.ts';
import { configMap, settings } from '../../harness/objects.ts';
import { scriptedApi } from '../../harness/scripted-api.ts';

async function clusterWith(t, ...objects) {
  const { client } = await scriptedApi(t, ({ path, reply }) => {
    const [, plural, name] = /^\/(?:api|apis\/[^/]+)\/[^/]+\/(?:namespaces\/[^/]+\/)?([^/]+)\/?(.*)$/.exec(path);
    const items = objects.filter(({ kind }) => `${kind.toLowerCase()}s` === plural);
    if (!name) return reply(200, { metadata: {}, items });
    const found = items.find(({ metadata }) => metadata.name === name);
    return reply(found ? 200 : 404, found ?? { kind: 'Status' });
  });
  return { client, ...DEFAULT_INSTALLATION };
}

const balancer = (name, ...loadBalancerSourceRanges) => ({
  apiVersion: 'v1',
  kind: 'Service',
  metadata: { namespace: DEFAULT_INSTALLATION.gatewayNamespace, name },
  spec: { type: 'LoadBalancer', ports: [{ targetPort: 8082 }], ipFamilies: ['IPv4'], loadBalancerSourceRanges },
  status: { loadBalancer: { ingress: [{ ip: '192.0.2.7' }] } },
});
const PRIVATE = { 'private-domains': 'corp.example.com' };

test('a source range that holds every address does not make a load balancer private', async (t) => {
  const findingFor = async (...ranges) =>
    (await checkPrivateService(await clusterWith(t, settings(PRIVATE), balancer('portico-private', ...ranges))))[0];
  t.like(await findingFor('10.0.0.0/8'), { level: 'ok' });
  t.like(await findingFor('10.0.0.0/8', '::/0'), { level: 'ok' });
  for (const ranges of [[], ['0.0.0.0/0'], ['10.0.0.0/8', ' 0.0.0.0/0 ']]) {
    t.regex((await findingFor(...ranges)).message, /public address 192.0.2.7, and admits everybody/, `${ranges}`);
  }
});

test('a load balancer that has only a name is private if an annotation or a source range says so', async (t) => {
  async function levelFor(annotations, ...ranges) {
    const named = balancer('portico-private', ...ranges);
    named.metadata.annotations = annotations;
    named.status.loadBalancer.ingress = [{ hostname: 'a.elb.example.com' }];
    return (await checkPrivateService(await clusterWith(t, settings(PRIVATE), named)))[0].level;
  }
  const scheme = (value) => ({ 'service.beta.kubernetes.io/aws-load-balancer-scheme': value });
  t.deepEqual([await levelFor({}), await levelFor(scheme('internet-facing'))], ['warning', 'warning']);
  t.deepEqual([await levelFor(scheme('internal')), await levelFor({}, '10.0.0.0/8')], ['ok', 'ok']);
});

test("a source range that holds every address is no match for a limit of Kourier's, and is no limit there", async (t) => {
  const levelsFor = async (kouriers, ours) => {
    const cluster = await clusterWith(t, balancer('kourier', ...kouriers), balancer('portico', ...ours));
    return (await checkOtherPlugins(cluster, [])).map(({ level }) => level);
  };
  t.deepEqual(await levelsFor(['10.0.0.0/8'], ['10.0.0.0/8']), []);
  t.deepEqual(await levelsFor(['10.0.0.0/8'], ['0.0.0.0/0']), ['error']);
  t.deepEqual(await levelsFor(['0.0.0.0/0'], []), []);
});

test('without config-portico, every check goes by the saved settings, which stay in force', async (t) => {
  const authorizer = { 'extauthz-host': 'auth.test:9000' };
  const saved = configMap(SAVED_SETTINGS_NAME, { ...PRIVATE, ...authorizer });
  const cluster = await clusterWith(t, saved, configMap('config-kourier', authorizer));
  t.deepEqual(await checkOtherPlugins(cluster, []), []);
  t.like(await checkPrivateService(cluster), [{ level: 'error', check: 'private hosts' }]);
});

test("a tenant's object that the controller passes over does not stop the preview of an upgrade", async (t) => {
  const withoutSpec = { kind: 'Certificate', metadata: { namespace: 'shop', name: 'empty' } };
  t.like(await previewUpgrade(await clusterWith(t, withoutSpec), []), [{ level: 'ok', check: 'upgrade' }]);
});
