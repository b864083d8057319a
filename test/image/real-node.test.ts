// The built image and the chart on a real kubelet. The tests share one node, and each builds on those before it.
import { spawn } from 'node:child_process';
import { mkdir, readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import test from 'ava';
import { VERSION } from '../../hack/release-files.ts';
import { send } from '../harness/client.ts';
import { netPortico, scratchFolder } from '../harness/command.ts';
import { helm, RELEASE } from '../harness/helm.ts';
import { IMAGES } from '../harness/image/images.ts';
import { SECCOMP_PROFILES } from '../harness/image/kubelet.ts';
import { startRealCluster } from '../harness/image/real-node.ts';
import { namespace } from '../harness/objects.ts';
import { underLoad } from '../harness/pods.ts';
import { inRepository, typescriptCommand } from '../harness/programs/repository.ts';
import { run } from '../harness/programs/run.ts';
import { knativeService } from '../harness/serving.ts';
import { waitFor } from '../harness/wait.ts';

const CONTROLLER = ['--namespace=knative-serving', 'deployment/net-portico-controller'];
const GATEWAY = ['--namespace=portico-system', 'deployment/portico-gateway'];
const VALUES = ['--set', `image=${IMAGES.portico},settings.shared-hosts=apps.example.com`];
const CART = 'http://apps.example.com/shop/cart/';
const MIB = 2 ** 20;
let cluster;
let gateway;

const kubectl = (...args) => cluster.kubectl(args);
const exec = (target, ...command) => kubectl('exec', ...target, '--', ...command);

async function ourPods() {
  const selector = '--selector=app.kubernetes.io/name=net-portico';
  return JSON.parse(await kubectl('get', 'pods', '--all-namespaces', selector, '--output=json')).items;
}

/** Waits until there are two ready pods of each Deployment, all of them `wanted`, and no others. */
const rolledOut = (wanted = () => true) =>
  waitFor(
    'four ready pods',
    async () => {
      const pods = await ourPods();
      const ready = ({ metadata, status }) => !metadata.deletionTimestamp && status.containerStatuses?.[0].ready;
      return pods.length === 4 && pods.every((pod) => ready(pod) && wanted(pod)) && pods;
    },
    { intervalMs: 1000, timeoutMs: 240_000 },
  );

test.before(async () => {
  cluster = await startRealCluster();
  await kubectl('label', 'namespace', 'knative-serving', 'pod-security.kubernetes.io/enforce=restricted');
});

test.afterEach.always(async (t) => {
  if (t.passed) return;
  t.log(await kubectl('get', 'pods', '--all-namespaces'));
  t.log(await kubectl('get', 'events', '--all-namespaces', '--field-selector=type=Warning'));
});

test.serial('one helm install serves a Knative Service, under Pod Security "restricted"', async (t) => {
  await helm(cluster, ['install', ...RELEASE, ...VALUES, '--wait']);
  const cart = knativeService('shop/cart');
  const source = await readFile(inRepository('test/harness/cluster/hello.ts'), 'utf8');
  cart.spec.template.spec.containers = [{ image: IMAGES.portico, command: ['node', '--eval', source] }];
  // This keeps the activator out of the requests' way, so that a failed request is the gateway's.
  cart.spec.template.metadata.annotations['autoscaling.knative.dev/target-burst-capacity'] = '0';
  await cluster.apply([namespace('shop'), cart]);
  await rolledOut();
  await kubectl('wait', '--namespace=shop', 'ksvc/cart', '--for=condition=Ready', '--timeout=3m');
  await kubectl('wait', '--namespace=shop', 'ksvc/cart', `--for=jsonpath={.status.url}=${CART}`, '--timeout=1m');

  gateway = { address: await cluster.gatewayAddress(), http: 80 };
  t.like((await send(gateway, `${CART}items`)).json, { hello: 'world', url: '/items' });
  t.regex(await kubectl('get', 'namespace', 'portico-system', '--show-labels'), /enforce=restricted/);
});

test.serial('kubectl logs and port-forward work, and so do our commands outside and inside the pod', async (t) => {
  const logs = await kubectl(
    'logs',
    '--namespace=knative-serving',
    '--selector=app=net-portico-controller',
    '--tail=-1',
  );
  t.regex(logs, /"msg":"gateway connected"/);

  const forward = spawn('kubectl', [
    `--kubeconfig=${cluster.kubeconfig}`,
    '--cache-dir=',
    'port-forward',
    ...GATEWAY,
    '19000:9000',
  ]);
  t.teardown(() => forward.kill());
  const ready = await waitFor('the forwarded port', () => fetch('http://127.0.0.1:19000/ready'));
  t.is((await ready.text()).trim(), 'LIVE');

  const env = { KUBECONFIG: cluster.kubeconfig };
  t.like(await netPortico(['explain', CART], { env }), { code: 0, stderr: '' });
  const doctor = await netPortico(['doctor'], { env });
  t.is(doctor.code, 0, doctor.stdout + doctor.stderr);
  t.regex(await exec(CONTROLLER, 'net-portico', 'routes', '--dev'), /apps\.example\.com[\s\S]*\/shop\/cart/);
});

test.serial("the image holds Node.js 24, the lock file's production packages, and no package manager", async (t) => {
  t.regex(await exec(CONTROLLER, 'node', '--version'), /^v24\./);
  const { packages } = JSON.parse(await readFile(inRepository('package-lock.json'), 'utf8'));
  const locked = Object.entries(packages).filter(([folder, { dev }]) => folder !== '' && !dev);
  const script = `process.chdir('/opt/net-portico');
    const folders = fs.globSync('**/node_modules/{*,@*/*}/package.json').map(path.dirname);
    JSON.stringify(folders.map((folder) => folder + ' ' + require(path.resolve(folder, 'package.json')).version))`;
  t.deepEqual(
    JSON.parse(await exec(CONTROLLER, 'node', '--print', script)).sort(),
    locked.map(([folder, { version }]) => `${folder} ${version}`).sort(),
  );
  t.is(
    await exec(
      CONTROLLER,
      'bash',
      '-c',
      'type -P npm npx corepack yarn tsc cc make; ls -A /root /source 2>/dev/null; true',
    ),
    '',
  );
});

test.serial("the container's cgroup has the memory limit, and V8's heap is sized from it", async (t) => {
  t.regex(await exec(CONTROLLER, 'cat', '/proc/1/environ'), /NODE_OPTIONS=--max-old-space-size=768 /);
  t.is(Number(await exec(CONTROLLER, 'node', '--print', 'process.constrainedMemory()')), 1024 * MIB);
});

test.serial('applying the chart again, on either side, finds no drift and no conflict', async (t) => {
  const rendered = await helm(cluster, ['template', ...RELEASE, ...VALUES]);
  const pods = async () => (await rolledOut()).map(({ metadata }) => metadata.uid);
  const before = await pods();
  for (const side of [['--server-side', '--field-manager=gitops'], []]) {
    await cluster.kubectl(['apply', ...side, '--filename=-'], rendered);
    t.is(await cluster.kubectl(['diff', ...side, '--filename=-'], rendered), '');
  }
  await helm(cluster, ['upgrade', ...RELEASE, ...VALUES]);
  t.deepEqual(await pods(), before);
  const bundles = '--output=jsonpath={.webhooks[0].clientConfig.caBundle}';
  t.not(await kubectl('get', 'mutatingwebhookconfiguration/routes.webhook.portico.knative.dev', bundles), '');
});

test.serial("pods with OpenShift's ids and without IPv6 take over, and no request fails", async (t) => {
  // A kernel that was started with ipv6.disable=1 answers socket(AF_INET6) with EAFNOSUPPORT, and so does this profile.
  const noIpv6 = {
    names: ['socket'],
    action: 'SCMP_ACT_ERRNO',
    errnoRet: 97,
    args: [{ index: 0, value: 10, op: 'SCMP_CMP_EQ' }],
  };
  await mkdir(SECCOMP_PROFILES, { recursive: true });
  const profile = { defaultAction: 'SCMP_ACT_ALLOW', syscalls: [noIpv6] };
  await writeFile(join(SECCOMP_PROFILES, 'no-ipv6.json'), JSON.stringify(profile));
  const id = 1_000_680_000;
  const seccompProfile = { type: 'Localhost', localhostProfile: 'no-ipv6.json' };
  const securityContext = { runAsUser: id, runAsGroup: 0, fsGroup: id, seccompProfile };

  await underLoad(
    t,
    () => send(gateway, CART),
    async () => {
      const patch = `--patch=${JSON.stringify({ spec: { template: { spec: { securityContext } } } })}`;
      for (const deployment of [CONTROLLER, GATEWAY]) await kubectl('patch', ...deployment, patch);
      const pods = await rolledOut(({ spec }) => spec.securityContext.runAsUser === id);
      t.deepEqual(
        pods.map(({ status }) => status.containerStatuses[0].restartCount),
        [0, 0, 0, 0],
      );
    },
  );
  await t.throwsAsync(exec(GATEWAY, 'bash', '-c', ': </dev/udp/::1/9'), { message: /family not supported/ });

  // This id has no entry in /etc/passwd, so without HOME it has no home folder. The command must still find the pod's
  // account, which may not list pods.
  await t.throwsAsync(exec(CONTROLLER, 'env', '-u', 'HOME', 'net-portico', 'routes'), {
    message: /system:serviceaccount:knative-serving:net-portico/,
  });
});

test.serial('a release holds the manifests, a chart that names the image, its SBOM and their checksums', async (t) => {
  const folder = await scratchFolder(t);
  const source = `docker-archive:${JSON.parse(process.env.PORTICO_ARCHIVES).portico}`;
  const release = (tag) =>
    run([
      ...typescriptCommand('hack/release.ts'),
      IMAGES.portico,
      '--tag',
      tag,
      '--out',
      folder,
      '--sbom-source',
      source,
    ]);
  await t.throwsAsync(release('v0.0.0'), { message: /package\.json has the version/ });
  await release(`v${VERSION}`);

  const checked = await run(['sha256sum', '--check', 'SHA256SUMS'], { cwd: folder });
  t.is(checked, `net-portico.yaml: OK\nnet-portico-${VERSION}.tgz: OK\nnet-portico.spdx.json: OK\n`);
  const packaged = ['portico', join(folder, `net-portico-${VERSION}.tgz`), '-n', 'knative-serving'];
  t.is(
    await helm(undefined, ['template', ...packaged]),
    await helm(undefined, ['template', ...RELEASE, `--set=image=${IMAGES.portico}`]),
  );
  const { packages } = JSON.parse(await readFile(join(folder, 'net-portico.spdx.json'), 'utf8'));
  for (const name of ['net-portico', '@grpc/grpc-js'])
    t.true(
      packages.some((each) => each.name === name),
      name,
    );
});
