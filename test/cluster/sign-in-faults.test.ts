// Sign-in at a real Keycloak, while the provider, the sign-in service or the controllers fail.
import { readFileSync } from 'node:fs';
import test from 'ava';
import {
  CALLBACK_CALL,
  RENEWALS_CALL,
  SESSION_CALL,
  SIGN_OUT_CALL,
} from '../../src/features/authentication/sign-in/protocol.ts';
import { send } from '../harness/client.ts';
import { readManifests } from '../harness/cluster/manifests.ts';
import { netPortico, yamlOf } from '../harness/command.ts';
import {
  CART,
  fetchedUser,
  keycloakCluster,
  LIVE,
  LOGOUT,
  logIn,
  OPEN,
  ORDERS,
  signIn,
  tokensExpire,
} from '../harness/keycloak-cluster.ts';
import { allReady, controllers, deletePod, gateways, underLoad } from '../harness/pods.ts';
import { inRepository } from '../harness/programs/repository.ts';
import { clientSecret } from '../harness/provider.ts';
import { waitFor } from '../harness/wait.ts';

const HOST = 'apps.example.com';
/** The gateways share sessions out among the pods. With this many, each pod almost certainly has one. */
const SESSIONS = 8;
let site;
let cluster;
let corp;
let brief;
let ada;

test.before(async () => {
  site = await keycloakCluster();
  ({ cluster, corp, brief } = site);
  ada = { corp: await corp.addUser('ada'), brief: await brief.addUser('ada') };
});
test.after.always(() => site?.stop());

const kubectl = (line) => cluster.kubectl(`--namespace=knative-serving ${line}`.split(' '));
const allSignInPods = () => cluster.pods('knative-serving', 'portico-sign-in');
const cookiesOf = (user) => ({ cookie: user.cookie(HOST) });
const statusesOf = (users) => Promise.all(users.map(async (user) => (await user.send(LIVE)).status));
const ALL_PASS = Array(SESSIONS).fill(200);

async function manySessions() {
  const users = [];
  while (users.length < SESSIONS) users.push(await site.visit('ada', LIVE));
  return users;
}

/** Kills the pod's process at once, and resolves when its container is back. */
function kill(pod) {
  const pid = pod.pid();
  process.kill(pid, 'SIGKILL');
  return waitFor('its restart', () => pod.pid() !== pid && pod.ready);
}

test.serial('the service runs only while a provider has a client secret, and the manifests never drift', async (t) => {
  const manifests = yamlOf(
    readManifests(inRepository('config')).filter((each) => each.metadata.name === 'portico-sign-in'),
  );
  // kubectl diff fails if it finds a difference.
  const differences = () => cluster.kubectl(['diff', '--server-side', '--filename=-'], manifests);
  const forTokensOnly = [corp, brief].map(({ entry }) => ({ ...entry, 'client-secret': undefined }));
  async function untilNoPod() {
    await site.configure(forTokensOnly);
    await site.untilStatus(401, CART, { accept: 'text/html' });
    await waitFor('no pod of the service', () => allSignInPods().length === 0);
    t.is(await kubectl('get deployment portico-sign-in --output=jsonpath={.spec.replicas}'), '0');
    t.is(await differences(), '');
  }

  await untilNoPod();
  await site.configure();
  await site.untilSignInWorks(CART, LIVE);
  t.is(await differences(), '');
  await untilNoPod();
  await site.configure();
  await site.untilSignInWorks(CART, LIVE);
});

test.serial('a pod of the service rests under 80 MiB', async (t) => {
  await manySessions();
  const residentMiB = (pod) =>
    Number(/VmRSS:\s*(\d+)/.exec(readFileSync(`/proc/${pod.pid()}/status`, 'utf8'))[1]) / 1024;
  const sizes = site.signInPods().map(residentMiB);
  t.log(`resident, in MiB: ${sizes.map((size) => size.toFixed(1))}`);
  t.true(Math.max(...sizes) < 80);
});

test.serial("the service's account can read no other Secret, and only gateways may call it", async (t) => {
  const asService = (line) => kubectl(`--as=system:serviceaccount:knative-serving:portico-sign-in ${line}`);
  await t.notThrowsAsync(asService('get secret portico-sign-in'));
  const forbidden = [
    'get secrets',
    'get secrets --namespace=shop',
    ...['default', 'net-portico-identity', 'corp-oidc'].map((name) => `get secret ${name}`),
    'annotate configmap config-portico changed=yes',
  ];
  for (const line of forbidden) await t.throwsAsync(asService(line), { message: /Forbidden/ }, line);

  const headers = { ...cookiesOf(await site.visit('ada', CART)), 'x-portico-url': CART, 'x-portico-provider': 'corp' };
  for (const { address } of site.signInPods()) {
    for (const path of [SESSION_CALL, CALLBACK_CALL, SIGN_OUT_CALL, RENEWALS_CALL]) {
      t.is((await send({ address, http: 8080 }, `http://${HOST}${path}`, { method: 'POST', headers })).status, 403);
    }
  }
});

test.serial('with Keycloak down, a session holds until its token expires, and renews when it is back', async (t) => {
  const lasting = await site.visit('ada', CART);
  const page = await site.browser(t);
  await signIn(page, 'ada', LIVE);
  site.keycloak.down = true;
  t.teardown(() => Object.assign(site.keycloak, { down: false }));
  await tokensExpire();
  t.deepEqual(await site.statuses(CART, cookiesOf(lasting)), [200, 200]);
  t.is(await fetchedUser(page, LIVE), 503);
  t.is((await page.reload()).status(), 503);
  t.regex(await page.innerText('h1'), /unavailable/);

  site.keycloak.down = false;
  const [answer] = await Promise.all([page.waitForNavigation(), page.click('a')]);
  t.like(await answer.json(), { headers: { 'x-portico-user': ada.brief } });
});

test.serial('with one pod killed, nobody is signed out', async (t) => {
  const users = await manySessions();
  await tokensExpire();
  // The users never get the answers to these renewals.
  for (const user of users) t.deepEqual(await site.statuses(LIVE, cookiesOf(user)), [200, 200]);
  const restarted = kill(site.signInPods()[0]);
  t.deepEqual(await statusesOf(users), ALL_PASS);
  await restarted;
  await tokensExpire();
  t.deepEqual(await statusesOf(users), ALL_PASS);
});

test.serial('while the pods are rolled, no request fails and nobody is signed out', async (t) => {
  const users = await manySessions();
  // These copies never get a renewal's cookies, as if every answer to them had been aborted. Both gateways get each.
  const stale = users.map(cookiesOf);
  let turn = 0;
  async function sendAsNextUser() {
    const answers = await site.sendToEach(LIVE, stale[turn++ % SESSIONS]);
    return answers.find(({ status }) => status !== 200) ?? answers[0];
  }
  await underLoad(t, sendAsNextUser, async () => {
    const old = allSignInPods();
    await kubectl('rollout restart deployment/portico-sign-in');
    await waitFor('the old pods to go', () => !allSignInPods().some((pod) => old.includes(pod)));
    await tokensExpire();
  });
  t.is(brief.events('REFRESH_TOKEN_ERROR', ada.brief), 0);
});

test.serial('a wrong client secret ends in a page with the cause, and doctor finds it', async (t) => {
  const doctor = () => netPortico(['doctor', '-o', 'json', '--kubeconfig', cluster.kubeconfig]);
  const errors = async () =>
    (await doctor()).json.findings.filter((each) => /client.secret/.test(each.message) && each.level === 'error');
  t.deepEqual(await errors(), []);
  await site.portico.apply(clientSecret('corp-oidc', 'not-the-secret'));
  t.teardown(() => site.portico.apply(corp.secret));
  const error = await waitFor('doctor to find it', async () => (await errors())[0], { intervalMs: 2000 });
  t.regex(error.message, /corp/);

  const [page, logins] = [await site.browser(t), corp.events('LOGIN', ada.corp)];
  await page.goto(CART);
  t.is((await logIn(page, 'ada')).status(), 401);
  t.regex(await page.innerText('body'), /client secret/);
  t.is(corp.events('LOGIN', ada.corp), logins + 2, 'it has begun again, once');

  await site.portico.apply(corp.secret);
  await waitFor('doctor to be content', async () => (await errors()).length === 0, { intervalMs: 2000 });
  const [answer] = await Promise.all([page.waitForNavigation(), page.click('a')]);
  t.like(await answer.json(), { headers: { 'x-portico-user': ada.corp } });
});

test.serial('new gateways take a session, though they and the controllers start with Keycloak down', async (t) => {
  const user = await site.visit('ada', CART);
  site.keycloak.down = true;
  t.teardown(() => Object.assign(site.keycloak, { down: false }));
  const old = [...controllers(cluster), ...gateways(cluster)];
  await Promise.all(old.map((pod) => deletePod(cluster, pod)));
  await allReady('gateways', () => gateways(cluster).filter((pod) => !old.includes(pod)));
  t.deepEqual(await site.statuses(CART, cookiesOf(user)), [200, 200]);
  t.deepEqual(await site.statuses(CART), [401, 401]);
  await waitFor('the old gateways to go', () => cluster.pods('portico-system').length === 2);
});

test.serial(
  'with the controllers down, users sign in, renew and sign out, and a sign-out survives a restart',
  async (t) => {
    await kubectl('scale deployment/net-portico-controller --replicas=0');
    await waitFor('no controller', () => cluster.pods('knative-serving', 'net-portico-controller').length === 0);
    const [staying, leaving] = [await site.visit('ada', LIVE), await site.visit('ada', LIVE)];
    const record = () => kubectl('get configmap portico-ended-sessions --output=jsonpath={.data}');
    const [copy, before] = [cookiesOf(leaving), await record()];
    // Keycloak does not learn of this sign-out and would go on renewing, so only our record can end the copy.
    site.keycloak.down = true;
    t.teardown(() => Object.assign(site.keycloak, { down: false }));
    await leaving.navigate(LOGOUT, /\/realms\//);
    t.is(leaving.cookie(HOST), '');

    await waitFor('the record to be saved', async () => (await record()) !== before);
    await Promise.all(site.signInPods().map(kill));
    site.keycloak.down = false;
    await tokensExpire();
    await site.untilSignInWorks(LIVE);
    t.deepEqual(await site.statuses(LIVE, cookiesOf(staying)), [200, 200]);
    t.deepEqual(await site.statuses(LIVE, copy), [401, 401]);
  },
);

// The controllers are still down, so nothing starts the pods again.
test.serial('with all pods down, valid sessions and tokens work, and the rest get a clear 503', async (t) => {
  const [valid, due] = [await site.visit('ada', CART), await site.visit('ada', LIVE)];
  const token = await corp.tokenOf('ada');

  await kubectl('scale deployment/portico-sign-in --replicas=0');
  await Promise.all([waitFor('no pod of the service', () => allSignInPods().length === 0), tokensExpire()]);
  t.deepEqual(await site.statuses(CART, cookiesOf(valid)), [200, 200]);
  t.deepEqual(await site.statuses(ORDERS, { authorization: `Bearer ${token}` }), [200, 200]);
  t.deepEqual(await site.statuses(OPEN), [200, 200]);
  t.deepEqual(await site.statuses(LIVE, cookiesOf(due)), [503, 503]);
  const page = await site.browser(t);
  t.is((await page.goto(CART)).status(), 503);
  t.regex(await page.innerText('h1'), /unavailable/);

  await kubectl('scale deployment/net-portico-controller --replicas=2');
  await site.untilSignInWorks(CART);
  t.deepEqual(await site.statuses(LIVE, cookiesOf(due)), [200, 200]);
  await page.click('a');
  await page.waitForSelector('#username');
});

test.serial('none of these faults has put a token or a client secret into a log', (t) => {
  t.deepEqual(site.leaks().lines, []);
});
