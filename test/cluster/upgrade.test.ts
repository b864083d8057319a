// Release 0.2.0 is installed as its manual says, and given policies, a provider and a Dispatcher. It is upgraded under
// load: once by Helm after the steps that doctor prints, and once by kubectl without them.
import { readFile } from 'node:fs/promises';
import { Agent } from 'node:https';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import test from 'ava';
import { pino } from 'pino';
import { parse } from 'yaml';
import { DISPATCHERS, KINGRESSES, POLICY_LABEL, SERVICE_POLICIES } from '../../src/api/names.ts';
import { findingsText } from '../../src/cli/listings.ts';
import { startAuthorizer } from '../harness/authorizer.ts';
import { Mirror } from '../harness/cluster/mirror.ts';
import { netPortico, scratchFolder, yamlOf } from '../harness/command.ts';
import { dispatcher } from '../harness/dispatchers.ts';
import { helm, RELEASE } from '../harness/helm.ts';
import { startIssuer } from '../harness/issuer.ts';
import { configMap, kingress, path, rule, service, servicePolicy } from '../harness/objects.ts';
import {
  allReady,
  controllers,
  deletePod,
  gateways,
  leaseHolder,
  listenerOf,
  metric,
  underLoad,
} from '../harness/pods.ts';
import { porticoCluster } from '../harness/portico-cluster.ts';
import { buildReleased } from '../harness/programs/released.ts';
import { inRepository, typescriptCommand } from '../harness/programs/repository.ts';
import { run } from '../harness/programs/run.ts';
import { clientSecret, startProvider, visitor } from '../harness/provider.ts';
import {
  DOMAIN_MAPPINGS,
  ECHO_IMAGE,
  KNATIVE_SERVICES,
  knativeService,
  serviceReady,
  showsUrl,
} from '../harness/serving.ts';
import { waitFor } from '../harness/wait.ts';

const CONTROLLER = ['--namespace=knative-serving', 'deployment/net-portico-controller'];
const GATEWAY = ['--namespace=portico-system', 'deployment/portico-gateway'];
const SHARED = 'https://apps.example.com';
const CART = `${SHARED}/shop/cart/`;
const TEAM = `${SHARED}/shop/team/`;
/** The upgrade by Helm gives the new pods this label. */
const NEW_LABEL = 'upgraded';
const isNew = (pod) => NEW_LABEL in pod.object.metadata.labels;
const STAFF = [{ claim: 'groups', values: ['staff'] }];
const SERVICES = [
  'shop/cart',
  'shop/team',
  'shop/admin',
  'shop/office',
  'shop/inner',
  'shop/slip',
  'bank/vault',
  'lab/tool',
];
/** What doctor must list, and what each one's status must then say. */
const CLOSING = {
  'bank/vault': /sourceRanges/,
  'shop/office': /sourceRanges/,
  'shop/slip': /template/,
  'shop/team': /allow/,
};
/** The first begins to refuse pods, and the second leads to a Service that closes. */
const ALSO_LISTED = ['shop/inner', 'shop/site.test'];

const released = await buildReleased();
let portico;
let cluster;
let corp;

const manifestsOf = (root, image) => run([...typescriptCommand(join(root, 'hack/release.ts')), image], { cwd: root });
const applyAsUser = (yaml) => cluster.kubectl(['apply', '--filename=-'], yaml);
const patch = (target, change) =>
  cluster.kubectl(['patch', ...target, '--type=merge', `--patch=${JSON.stringify(change)}`]);
const rolledOut = (deployment) => cluster.kubectl(['rollout', 'status', ...deployment, '--timeout=120s']);

/** `install` is given the settings, and installs 0.2.0 with them. */
async function startReleased(t, install) {
  portico = await porticoCluster({
    serving: { 'config-network': { 'default-external-scheme': 'https', 'autocreate-cluster-domain-claims': 'true' } },
    images: { ...ECHO_IMAGE, released: [process.execPath, join(released, 'dist/cli/main.js')] },
    async prepare(started) {
      cluster = started;
      t.teardown(() => cluster.stop());
      corp = await startProvider(t, { address: cluster.nodeAddress, origins: [SHARED] });
      const enforced = (name, spec) => ({ 'namespace-selector': `kubernetes.io/metadata.name=${name}`, spec });
      await cluster.apply([clientSecret('oidc')]);
      await install({
        'identity-providers': JSON.stringify([
          corp.entry('corp', { allow: undefined, 'client-secret': { secret: 'oidc' } }),
        ]),
        'enforced-policies': JSON.stringify([
          enforced('bank', { sourceRanges: ['192.0.2.0/24'] }),
          enforced('lab', { authentication: { provider: 'corp', allow: STAFF } }),
        ]),
      });
      for (const deployment of [CONTROLLER, GATEWAY]) await rolledOut(deployment);
      // This release's manifests are left out, and an object that exists anyway stands in for them.
      return () => [{ apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'default' } }];
    },
  });
}

async function deployServices() {
  const under = (policy, more = {}) => ({ labels: { [POLICY_LABEL]: policy, ...more } });
  const slip = knativeService('shop/slip');
  Object.assign(slip.spec.template.metadata, under('staff'));
  const { apiVersion, kind } = DOMAIN_MAPPINGS;
  const ref = { apiVersion: 'portico.knative.dev/v1alpha1', kind: 'Dispatcher', name: 'site' };
  const byEmail = [{ claim: 'email', values: ['ada@example.com'] }];
  await portico.apply(
    servicePolicy('shop/anyone', { authentication: { provider: 'corp' } }),
    servicePolicy('shop/staff', { authentication: { provider: 'corp', allow: [...STAFF, ...byEmail] } }),
    servicePolicy('shop/inner', { authentication: { provider: 'corp', audiences: ['inner'], allow: STAFF } }),
    servicePolicy('shop/office', { sourceRanges: [cluster.nodeAddress] }),
    ['shop/cart', 'bank/vault', 'lab/tool'].map((id) => knativeService(id)),
    knativeService('shop/team', under('anyone')),
    knativeService('shop/admin', under('staff')),
    knativeService('shop/office', under('office')),
    knativeService('shop/inner', under('inner', { 'networking.knative.dev/visibility': 'cluster-local' })),
    slip,
    dispatcher(
      'shop/site',
      ['cart', 'admin', 'team'].map((name) => ({ path: `/${name}`, service: name })),
    ),
    { apiVersion, kind, metadata: { namespace: 'shop', name: 'site.test' }, spec: { ref } },
  );
  for (const id of SERVICES) await serviceReady(portico, id);
  await portico.until('shop/site.test', 'True', undefined, DOMAIN_MAPPINGS);
}

/** Each is `[expected, url, options, listener]`. Those in `kept` need no step. */
async function requestsOfClients() {
  const staff = { headers: await corp.bearer({ groups: ['staff'] }) };
  const stranger = { headers: await corp.bearer({ sub: 'mallory' }) };
  return {
    kept: [
      ['cart-v1', 'http://cart.shop.example.com/'],
      ['cart-v1', 'http://cart.shop.svc.cluster.local/', {}, portico.local],
      ['cart-v1', 'http://site.test/cart'],
      ['admin-v1', 'http://site.test/admin', staff],
      ['admin-v1', 'http://admin.shop.example.com/', staff],
      ['tool-v1', 'http://tool.lab.example.com/', staff],
      [401, 'http://site.test/admin'],
      [403, 'http://admin.shop.example.com/', stranger],
      [401, 'http://tool.lab.example.com/'],
      [403, 'http://tool.lab.example.com/', stranger],
    ],
    closing: [
      ['team-v1', 'http://team.shop.example.com/', stranger],
      ['team-v1', 'http://site.test/team', stranger],
      ['office-v1', 'http://office.shop.example.com/'],
      ['slip-v1', 'http://slip.shop.example.com/', staff],
    ],
    outsiders: [
      [401, 'http://team.shop.example.com/'],
      [401, 'http://site.test/team'],
      [403, 'http://vault.bank.example.com/'],
    ],
    pod: ['inner-v1', 'http://inner.shop.svc.cluster.local/', {}, portico.local],
  };
}

/** Sends all the requests, and answers as one request of a load does. `expected` may be a list of answers. */
async function sendAll(requests) {
  const found = await Promise.all(requests.map(([, ...request]) => portico.reach(...request)));
  const wrong = requests.flatMap(([expected, url], index) =>
    [expected].flat().includes(found[index]) ? [] : `${url} gave ${found[index]}`,
  );
  return { status: wrong.length === 0 ? 200 : 'unexpected:', body: wrong.join(', ') };
}

const untilAnswered = (requests) =>
  waitFor('the expected answers', async () => {
    const { status, body } = await sendAll(requests);
    if (status !== 200) throw new Error(body);
    return true;
  });

/** Makes the kubeconfig of a user who may ask the controllers, and read nothing else. */
async function restrictedUser(t) {
  const kubectl = (line) => cluster.kubectl(`--namespace=knative-serving ${line}`.split(' '));
  await kubectl('create serviceaccount reader');
  await kubectl('create role reader --verb=list,get,create --resource=pods,pods/portforward');
  await kubectl('create rolebinding reader --role=reader --serviceaccount=knative-serving:reader');
  const config = parse(await readFile(cluster.kubeconfig, 'utf8'));
  config.users[0].user.token = (await kubectl('create token reader')).trim();
  return join(await scratchFolder(t, { config: yamlOf(config) }), 'config');
}

async function diagnose(kubeconfig = cluster.kubeconfig) {
  const { code, json, stderr } = await netPortico(['doctor', '-o', 'json', '--kubeconfig', kubeconfig]);
  if (!json) throw new Error(stderr);
  const findings = json.findings.filter(({ check }) => check === 'upgrade');
  const errors = findings.filter(({ level }) => level === 'error');
  const warned = (text) => findings.find(({ level, message }) => level === 'warning' && message.includes(text))?.owners;
  return { code, findings, errors, warned, listed: [...new Set(errors.flatMap(({ owners }) => owners))].sort() };
}

/** Does what the fixes say, with the commands and the values that they print. */
async function takeSteps(errors) {
  const fixFor = (id) => errors.find(({ owners }) => owners.includes(id)).fix;
  const patchPolicy = (name, spec) => patch(['--namespace=shop', `servicepolicy/${name}`], { spec });
  for (const [, words, change] of fixFor('bank/vault').matchAll(/^kubectl (.*) '(.*)'$/gm)) {
    await cluster.kubectl([...words.split(' '), change]);
  }
  await patchPolicy('anyone', { authentication: { allow: parse(/\[\{claim.*\]/.exec(fixFor('shop/team'))[0]) } });
  await patchPolicy('inner', parse(/clusterLocal: \w+/.exec(fixFor('shop/inner'))[0]));
  await cluster.kubectl(['--namespace=shop', 'label', 'ksvc', 'slip', `${POLICY_LABEL}=staff`]);
}

/** A rollout removes no old pod until the new ones have been ready for this long. */
const holdRollout = (deployment) => patch(deployment, { spec: { minReadySeconds: 500 } });

async function finishRollout(deployment, namespace, name) {
  await patch(deployment, { spec: { minReadySeconds: 0 } });
  await waitFor(`only new pods of ${name}`, () => {
    const pods = cluster.pods(namespace, name);
    return pods.length === 2 && pods.every((pod) => isNew(pod) && pod.ready);
  });
}

/** The younger KIngress holds a host that the elder wants too. Only the stored key says that it was there first. */
async function contestHost(t) {
  const site = (name, host) => kingress(`shop/${name}`, rule(host, path(name)));
  for (const name of ['elder', 'younger']) await portico.apply(service(`shop/${name}`, await portico.backend(t, name)));
  await portico.apply(site('elder', 'elder.test'));
  await portico.ready('shop/elder');
  await portico.apply(site('younger', 'held.test'));
  await portico.ready('shop/younger');
  await portico.apply(site('elder', 'held.test'));
  await portico.until('shop/elder', 'False');
}

async function storedState(issuer) {
  const read = async (path) => {
    const { metadata, data } = await cluster.client.get(`/api/v1/namespaces/${path}`);
    const { _example, ...keys } = data;
    return { uid: metadata.uid, keys };
  };
  const providers = await read('knative-serving/configmaps/portico-identity-providers');
  const held = async (id) => (await portico.object(id)).status.annotations['portico.knative.dev/held'];
  return {
    settings: await read('knative-serving/configmaps/config-portico'),
    lastGoodSettings: await read('knative-serving/configmaps/portico-last-good-settings'),
    identity: await read('knative-serving/secrets/net-portico-identity'),
    sessionKey: await read('knative-serving/secrets/portico-session-key'),
    providers: { uid: providers.uid, corp: JSON.parse(providers.keys.corp) },
    authority: await read('portico-system/configmaps/portico-xds-ca'),
    held: [await held('shop/cart'), await held('shop/younger')],
    certificates: (await issuer.list()).map(({ metadata, spec }) => [metadata.uid, spec]),
    presented: (await portico.send(CART, { ca: issuer.authority.certificate })).certificate.fingerprint256,
    address: await cluster.gatewayAddress(),
  };
}

/** Collects each object of these kinds that is seen not to be Ready from now on. */
async function recordUnready(t, resources) {
  const seen = new Set();
  for (const resource of resources) {
    const mirror = new Mirror({ client: cluster.client, log: pino({ enabled: false }) }, resource);
    mirror.onChange((id, object) => {
      const ready = object?.status?.conditions?.find(({ type }) => type === 'Ready');
      if (ready?.status !== 'True' && !id.startsWith('new/')) seen.add(`${resource.kind} ${id} ${ready?.status}`);
    });
    await mirror.start();
    t.teardown(() => mirror.stop());
  }
  return seen;
}

test.serial(
  'after the steps, an upgrade fails no request, never changes Ready, and keeps all that was stored',
  async (t) => {
    await startReleased(t, async (settings) => {
      const values = { image: 'released', settings: { ...settings, 'route-shards': 16 } };
      const [name, , ...flags] = RELEASE;
      await helm(
        cluster,
        ['install', name, join(released, 'charts/net-portico'), ...flags, '--values=-'],
        yamlOf(values),
      );
    });
    // Each check takes a while, so that some are always under way when a gateway gets the new release's configuration.
    const decide = ({ headers }) => sleep(50, { status: headers['x-unwanted'] ? 418 : 200 });
    const authorizer = await startAuthorizer(t, 'grpc', { address: cluster.nodeAddress, decide });
    const issuer = await startIssuer(portico);
    t.teardown(issuer.stop);
    const trusting = { ca: issuer.authority.certificate };
    await cluster.configure({
      'shared-hosts': '- {host: apps.example.com, tls: {issue: true}}',
      ...authorizer.settings,
    });
    await deployServices();
    await showsUrl(portico, 'shop/cart', CART);
    await contestHost(t);

    await takeSteps((await diagnose()).errors);
    await waitFor('doctor to list nothing', async () => (await diagnose()).errors.length === 0);

    const agent = new Agent({ keepAlive: true });
    t.teardown(() => agent.destroy());
    const { kept, closing, outsiders, pod } = await requestsOfClients();
    const requests = [
      ...kept,
      ...closing,
      ...outsiders,
      pod,
      [401, 'http://slip.shop.example.com/'],
      ['cart-v1', CART, trusting],
      ['cart-v1', CART, { ...trusting, agent }],
      ['younger', 'http://held.test/'],
      [418, 'http://held.test/', { headers: { 'x-unwanted': 'yes' } }],
    ];
    await untilAnswered(requests);
    for (const id of SERVICES) await serviceReady(portico, id);
    for (const name of ['anyone', 'staff', 'inner', 'office'])
      await portico.until(`shop/${name}`, 'True', undefined, SERVICE_POLICIES);
    const ada = visitor({ external: portico.external, ...trusting }, 'ada');
    t.is((await ada.navigate(TEAM)).json.backend, 'team-v1');
    const before = await storedState(issuer);
    const unready = await recordUnready(t, [KINGRESSES, KNATIVE_SERVICES, SERVICE_POLICIES, DISPATCHERS]);

    async function deploy(name) {
      await portico.apply(knativeService(`new/${name}`));
      await serviceReady(portico, `new/${name}`);
      const url = `https://apps.example.com/new/${name}/`;
      await showsUrl(portico, `new/${name}`, url);
      t.is(await portico.reach(url, trusting), `${name}-v1`);
    }

    await underLoad(
      t,
      () => sendAll(requests),
      async () => {
        await holdRollout(CONTROLLER);
        await holdRollout(GATEWAY);
        const values = `image=net-portico,controller.podLabels.${NEW_LABEL}=yes,gateway.podLabels.${NEW_LABEL}=yes`;
        await helm(cluster, ['upgrade', ...RELEASE, '--reset-then-reuse-values', `--set=${values}`]);
        const newController = await waitFor('a new controller', () =>
          controllers(cluster).find((pod) => isNew(pod) && pod.ready),
        );
        const newGateways = () => gateways(cluster).filter((pod) => isNew(pod) && pod.ready);
        await waitFor('two new gateways', () => newGateways().length === 2);

        // A gateway that starts now can only reach the new controller, while the old leader goes on probing it.
        const controllerService = ['--namespace=knative-serving', 'service/net-portico-controller'];
        await patch(controllerService, { spec: { selector: { [NEW_LABEL]: 'yes' } } });
        await waitFor(
          'a gateway of the new controller',
          async () => {
            if ((await metric(newController, /^portico_connected_gateways/)) > 0) return true;
            if (newGateways().length === 2) await deletePod(cluster, newGateways()[0]);
          },
          { intervalMs: 1000 },
        );
        await waitFor('two new gateways', () => newGateways().length === 2);
        await deploy('under-old-leader');
        t.not(await leaseHolder(cluster), newController.name);
        await patch(controllerService, { spec: { selector: { [NEW_LABEL]: null } } });

        // The old gateways still carry traffic when the new controllers take them over.
        await finishRollout(CONTROLLER, 'knative-serving', 'net-portico-controller');
        await deploy('under-new-leader');
        const oldGateways = gateways(cluster).filter((pod) => !isNew(pod));
        t.is(oldGateways.length, 2);
        await allReady('pods of the sign-in service', () => cluster.pods('knative-serving', 'portico-sign-in'));
        const bob = visitor({ external: listenerOf(oldGateways[0]), ...trusting }, 'bob');
        await waitFor('a sign-in through an old gateway', async () => (await bob.navigate(TEAM)).status === 200);
        await finishRollout(GATEWAY, 'portico-system', 'portico-gateway');
      },
    );

    t.deepEqual([...unready], ['Ingress shop/elder False']);
    // A provider's record gains the endpoints that the sign-in service calls.
    const after = await storedState(issuer);
    t.like(after.providers, before.providers);
    t.deepEqual({ ...after, providers: before.providers }, before);
    t.deepEqual((await diagnose()).findings, []);

    // The provider has the client that it had, and a user of 0.2.0 signs in only once more.
    const grants = corp.grants.length;
    for (const visit of ['first', 'second']) {
      const { json } = await ada.navigate(TEAM);
      t.like(json, { backend: 'team-v1', headers: { 'x-portico-user': 'ada', cookie: undefined } }, visit);
    }
    t.deepEqual(corp.grants.slice(grants), ['authorization_code']);

    // The URL that 0.2.0 replaced is still known.
    await cluster.configure({ 'publish-url': 'false' });
    await showsUrl(portico, 'shop/cart', 'https://cart.shop.example.com');
  },
);

test.serial(
  'without the steps, only the Services that doctor lists close, each with its reason, and nothing opens',
  async (t) => {
    await startReleased(t, async (settings) => {
      await applyAsUser(await manifestsOf(released, 'released'));
      await applyAsUser(yamlOf(configMap('config-portico', settings)));
    });
    await deployServices();
    const { kept, closing, outsiders, pod } = await requestsOfClients();
    await untilAnswered([...kept, ...closing, ...outsiders, pod]);

    const { code, findings, listed, warned } = await diagnose();
    t.log(findingsText({ findings }));
    t.deepEqual([code, listed], [1, [...Object.keys(CLOSING), ...ALSO_LISTED].sort()]);
    t.deepEqual(warned('email_verified'), ['shop/admin', 'shop/site.test']);
    t.deepEqual(warned('bearer token'), ['lab/tool', 'shop/admin', 'shop/site.test']);

    const [unchecked] = (await diagnose(await restrictedUser(t))).findings;
    t.regex(`${unchecked.level} ${unchecked.message}`, /^warning not checked: .*403/);

    const unready = await recordUnready(t, [KNATIVE_SERVICES]);
    const refusedOrClosed = outsiders.map(([status, ...request]) => [[status, 503], ...request]);
    const closed = [...closing, ...outsiders].map(([, ...request]) => [503, ...request]);
    await underLoad(
      t,
      () => sendAll([...kept, ...refusedOrClosed]),
      async () => {
        await applyAsUser(await manifestsOf(inRepository(), 'net-portico'));
        for (const deployment of [CONTROLLER, GATEWAY]) await rolledOut(deployment);
        for (const [id, reason] of Object.entries(CLOSING)) await portico.until(id, 'False', reason, KNATIVE_SERVICES);
        await portico.until('shop/site', 'False', /allow/, DISPATCHERS);
        await untilAnswered([...closed, [401, ...pod.slice(1)]]);
      },
    );
    t.deepEqual([...new Set([...unready].map((line) => line.split(' ')[1]))].sort(), Object.keys(CLOSING));
  },
);
