// Applying, upgrading or syncing a release never changes the operator's settings. No controller runs here, because
// none could help: during an upgrade it is the old one.
import { join } from 'node:path';
import test from 'ava';
import { singleYaml } from '../../hack/release-files.ts';
import { startCluster } from '../harness/cluster/cluster.ts';
import { yamlOf } from '../harness/command.ts';
import { helm, RELEASE } from '../harness/helm.ts';
import { configMap, settings } from '../harness/objects.ts';
import { buildReleased } from '../harness/programs/released.ts';

const IMAGE = '--set=image=net-portico:latest';
const OWN = { 'enforced-policies': '- spec: {sourceRanges: [10.0.0.0/8]}', 'private-domains': 'corp.test' };
const AT = '/api/v1/namespaces/knative-serving/configmaps/config-portico';
const released = await buildReleased();
const OLD_RELEASE = RELEASE.with(1, join(released, 'charts/net-portico'));

async function emptyCluster(t) {
  const cluster = await startCluster({ light: true });
  t.teardown(() => cluster.stop());
  await cluster.installNetworking();
  return {
    cluster,
    apply: (yaml, ...flags) => cluster.kubectl(['apply', '--filename=-', ...flags], yaml),
    upgrade: (...flags) => helm(cluster, ['upgrade', ...RELEASE, IMAGE, ...flags]),
    async keys() {
      const { _example, ...keys } = (await cluster.client.get(AT)).data;
      return keys;
    },
  };
}

test.serial("no form of the release removes keys that came from the operator's own kubectl apply", async (t) => {
  const { cluster, apply, keys } = await emptyCluster(t);
  await cluster.kubectl(['apply', `--filename=${join(released, 'config')}`]);
  await apply(yamlOf(settings(OWN)));
  const forms = {
    'the release file': await singleYaml('net-portico:next'),
    Kustomize: await cluster.kubectl(['kustomize', 'config']),
    'helm template': await helm(undefined, ['template', ...RELEASE, IMAGE]),
  };
  for (const flags of [[], ['--server-side', '--force-conflicts']]) {
    for (const [form, yaml] of Object.entries(forms)) {
      await apply(yaml, ...flags);
      t.deepEqual(await keys(), OWN, `${form} ${flags}`);
    }
  }
});

test.serial("Helm keeps the operator's keys from 0.2.0 on, and takes settings later", async (t) => {
  const { cluster, apply, upgrade, keys } = await emptyCluster(t);
  await helm(cluster, ['install', ...OLD_RELEASE, IMAGE]);
  await apply(yamlOf(settings(OWN)));
  await upgrade();
  t.deepEqual(await keys(), OWN);

  await cluster.kubectl(['replace', '--force', '--filename=-'], yamlOf(settings(OWN)));
  await upgrade('--set=settings.shared-hosts=apps.example.com');
  t.deepEqual(await keys(), { ...OWN, 'shared-hosts': 'apps.example.com' });
  await upgrade();
  t.deepEqual(await keys(), OWN);

  await helm(cluster, ['uninstall', 'portico', '--namespace=knative-serving']);
  await helm(cluster, ['install', ...RELEASE, IMAGE]);
  t.deepEqual(await keys(), OWN);

  await cluster.apply([configMap('portico-last-good-settings', OWN)]);
  await cluster.client.delete(AT);
  await t.throwsAsync(upgrade(), { message: /settings.enforced-policies protects Services now/ });
});

for (const side of ['true', 'false']) {
  test.serial(`an upgrade that forgets a protecting value is refused, with --server-side=${side}`, async (t) => {
    const { cluster, upgrade, keys } = await emptyCluster(t);
    const values = { settings: OWN, services: { public: { loadBalancerSourceRanges: ['192.0.2.0/24'] } } };
    await helm(
      cluster,
      ['install', ...OLD_RELEASE, IMAGE, '--values=-', `--server-side=${side}`],
      JSON.stringify(values),
    );
    const service = async () => (await cluster.client.get('/api/v1/namespaces/portico-system/services/portico')).spec;
    await upgrade('--reset-then-reuse-values');
    t.deepEqual(await keys(), OWN);
    t.like(await service(), { externalTrafficPolicy: 'Local', ...values.services.public });

    // Each refusal names the flag that turns that protection off.
    const flags = [];
    for (const name of ['loadBalancerSourceRanges', ...Object.keys(OWN)]) {
      const { message } = await t.throwsAsync(upgrade(...flags), { message: new RegExp(`${name} .* would remove it`) });
      t.deepEqual(await keys(), OWN);
      flags.push(.../on purpose, add: (\S+) '?([^'\s]+)/.exec(message).slice(1));
    }
    await upgrade(...flags);
    t.deepEqual(await keys(), { 'enforced-policies': '', 'private-domains': '' });
    t.false('loadBalancerSourceRanges' in (await service()));
    await upgrade('--set=services.public.type=ClusterIP');
    t.deepEqual(await keys(), {});
    await t.throwsAsync(upgrade(), { message: /services.public.type .* --set services.public.type=LoadBalancer/ });
    t.is((await service()).type, 'ClusterIP');

    const annotations = { 'networking.gke.io/load-balancer-type': 'Internal', team: 'platform' };
    await upgrade(`--set-json=services.public=${JSON.stringify({ type: 'LoadBalancer', annotations })}`);
    const { message } = await t.throwsAsync(upgrade(), { message: /annotations.networking.gke.io.* would remove it/ });
    await cluster.kubectl(/first run: kubectl (.*)/.exec(message)[1].split(' '));
    await upgrade();
    t.is((await service()).type, 'LoadBalancer');
  });
}
