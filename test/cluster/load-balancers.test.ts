// What kube-proxy does with a client outside the cluster, at the addresses of a load balancer that passes packets through.
import { readFileSync } from 'node:fs';
import { isIPv6 } from 'node:net';
import { join } from 'node:path';
import test from 'ava';
import { assignAddress, BRIDGE, hostAndPort, ip } from '../harness/cluster/network.ts';
import { createSandbox } from '../harness/cluster/pods/sandbox.ts';
import { netPortico } from '../harness/command.ts';
import { helm, objectsIn, RELEASE } from '../harness/helm.ts';
import { kingress, path, rule, service } from '../harness/objects.ts';
import { porticoCluster } from '../harness/portico-cluster.ts';
import { run } from '../harness/programs/run.ts';
import { waitFor } from '../harness/wait.ts';

// These addresses are set aside for documentation, and exist only in the cluster's network namespace.
const OUTSIDE = [
  { node: '203.0.113.1', prefixLength: 24, pod: () => '203.0.113.7' },
  { node: '2001:db8:1::1', prefixLength: 64, pod: () => '2001:db8:1::7' },
];
const BALANCERS = {
  portico: { IPv4: '198.51.100.1', IPv6: '2001:db8:2::1' },
  'portico-private': { IPv4: '198.51.100.2', IPv6: '2001:db8:2::2' },
};
const at = (name) => `/api/v1/namespaces/portico-system/services/${name}`;
let portico;
let cluster;
let outsider;

test.before(async () => {
  const settings = { 'use-remote-address': 'true', 'private-domains': 'corp.test' };
  portico = await porticoCluster({ ipFamily: 'dual-stack', settings });
  cluster = portico.cluster;
  const site = kingress('shop/web', rule(['shop.test', 'corp.test'], path('web')));
  await portico.apply(service('shop/web', await portico.backend(undefined, 'web')), site);
  await portico.ready('shop/web');
  await ip(OUTSIDE.map((plan) => assignAddress(plan.node, plan, BRIDGE)));
  outsider = await createSandbox('outsider', OUTSIDE, join(cluster.logFolder, 'outsider.log'));
  await provide('portico');
});
test.after.always(async () => {
  await outsider?.remove();
  await portico?.stop();
});

/** Gives a Service an address in each of its families, as a cloud does. */
async function provide(name) {
  const { spec } = await waitFor('the local load balancer', async () => {
    const found = await cluster.client.get(at(name));
    return found.status.loadBalancer.ingress && found;
  });
  const ingress = spec.ipFamilies.map((family) => ({ ip: BALANCERS[name][family], ipMode: 'VIP' }));
  await cluster.client.patch(`${at(name)}/status`, { status: { loadBalancer: { ingress } } });
  await waitFor('kube-proxy', async () => {
    const rules = await run(['nft', 'list', 'ruleset']);
    return ingress.every((each) => rules.includes(`${each.ip} `));
  });
}

/** The outsider's answer with its headers, or nothing. */
function fromOutside(address, host) {
  const curl = ['curl', '--silent', '--include', '--noproxy', '*', '--max-time', '3', '--header', `Host: ${host}`];
  return run([...outsider.enter, ...curl, `http://${hostAndPort(address, 80)}/`]).catch(() => '');
}

test.serial("the public load balancer shows the gateway the client's own address, in each family", async (t) => {
  for (const address of Object.values(BALANCERS.portico)) {
    const answer = await waitFor('an answer', () => fromOutside(address, 'shop.test'));
    t.regex(answer, new RegExp(`"x-forwarded-for":"${outsider.addresses[isIPv6(address) ? 1 : 0]}"`));
  }
});

test.serial(
  'the private load balancer keeps an outsider out in each family, and doctor says if it does not',
  async (t) => {
    const name = 'portico-private';
    const admitted = () =>
      Promise.all(
        Object.values(BALANCERS[name]).map(async (address) =>
          (await fromOutside(address, 'corp.test')).includes('"web"'),
        ),
      );
    const until = (expected) =>
      t.notThrowsAsync(
        waitFor(`admission to be ${expected}`, async () => String(await admitted()) === String(expected)),
      );
    const finding = async () => {
      const { stdout } = await netPortico(['doctor', '-o', 'json'], { env: { KUBECONFIG: cluster.kubeconfig } });
      return JSON.parse(stdout).findings.find(({ check }) => check === 'private hosts');
    };
    const fromChart = async (...loadBalancerSourceRanges) => {
      const values = JSON.stringify({
        image: 'any',
        services: { private: { enabled: true, loadBalancerSourceRanges } },
      });
      const objects = objectsIn(await helm(undefined, ['template', ...RELEASE, '--values=-'], values));
      return objects.find(({ metadata }) => metadata.name === name);
    };
    const install = async (manifest) => {
      await cluster.kubectl(
        ['apply', '--filename=-'],
        typeof manifest === 'string' ? manifest : JSON.stringify(manifest),
      );
      await provide(name);
    };

    const example = readFileSync('docs/examples/portico-private.yaml', 'utf8');
    await install(example.replace('SingleStack\n  ipFamilies: [IPv4]', 'PreferDualStack'));
    await until([false, true]);
    t.regex((await finding()).message, /admits everybody over IPv6/);

    await install(example);
    await until([false, false]);
    t.like(await finding(), { level: 'ok' });
    await install(await fromChart('203.0.113.0/24'));
    await until([true, false]);
    await install(await fromChart('10.0.0.0/8', '2001:db8:1::/64'));
    await until([false, true]);
    t.like(await finding(), { level: 'ok' });

    await cluster.client.delete(at(name));
    await install(await fromChart('2001:db8:1::/64'));
    await until([false, true]);
  },
);

test.serial('a node whose last gateways are stopping serves on while the load balancer drops it', async (t) => {
  await waitFor('an answer', () => fromOutside(BALANCERS.portico.IPv4, 'shop.test'));
  await cluster.kubectl(['scale', '--namespace=portico-system', 'deployment/portico-gateway', '--replicas=0']);
  // The stop hook asks clients to leave once load balancers have had their time.
  await waitFor('the gateways to ask clients to leave', async () => {
    const answer = await fromOutside(BALANCERS.portico.IPv4, 'shop.test');
    t.regex(answer, /^HTTP\/1.1 200/);
    return answer === '' || /^connection: close/im.test(answer);
  });
});
