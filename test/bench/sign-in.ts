// What a request with a session costs a gateway, beside one with a token and one without a policy. It needs wrk.
// The cost of a request drifts over time, so each case has a gateway of its own, and all are loaded at the same moment.
import { readFileSync } from 'node:fs';
import { divideCores, pin } from '../../hack/bench/cores.ts';
import { meterCpu } from '../../hack/bench/usage.ts';
import { startBackend } from '../harness/backend.ts';
import { lifetime } from '../harness/gateway.ts';
import { guarded, startGuardedGateway } from '../harness/guarded-gateway.ts';
import { route, service } from '../harness/objects.ts';
import { run } from '../harness/programs/run.ts';
import { clientSecret, visitor } from '../harness/provider.ts';
import { startScriptedProvider } from '../harness/scripted-provider.ts';

const ROUNDS = 21;
const [GUARDED, OPEN, SHARED] = ['cart.shop.example.com', 'open.shop.example.com', 'apps.example.com'];
/** Tokens and sessions are made of what Keycloak says of a user by default. */
const CLAIMS = {
  sub: '6f1f5bd4-3f0b-4b0e-9a55-0d6c1c1c8f0a',
  jti: 'onrtac:0b5b3a4e-7c86-4a0c-8a7e-3d1b1f6c2e55',
  sid: '9d7c2a10-5d0b-4f47-8a39-6a2f0c4e7b11',
  typ: 'Bearer',
  azp: 'portico',
  acr: '1',
  scope: 'openid email profile',
  realm_access: { roles: ['default-roles-corp', 'offline_access', 'uma_authorization'] },
  resource_access: { account: { roles: ['manage-account', 'manage-account-links', 'view-profile'] } },
  name: 'Ada Lovelace',
  given_name: 'Ada',
  family_name: 'Lovelace',
  preferred_username: 'ada',
  email: 'ada@example.com',
  email_verified: true,
  groups: ['staff', 'admins'],
};

const scope = lifetime();
const cores = divideCores(1);
const corp = await startScriptedProvider(scope, { claims: () => CLAIMS, userInfo: () => CLAIMS });
const backend = await startBackend(scope, 'app', { handle: (_, response) => response.end('ok') });
const children = () => readFileSync(`/proc/self/task/${process.pid}/children`, 'utf8').trim().split(' ').map(Number);

async function start(providers) {
  const before = children();
  const objects = [clientSecret('oidc'), service('shop/app', backend), route('shop/open', 'app')];
  if (providers.length > 0) objects.push(guarded('shop/cart', { provider: 'corp' }));
  const more = { 'enable-service-access-logging': 'false', 'access-log-format': 'text' };
  const gateway = await startGuardedGateway({ shards: '0', providers, objects, more });
  scope.teardown(gateway.stop);
  const pid = children().find((each) => !before.includes(each));
  await pin(pid, cores.gateways);
  return Object.assign(gateway, { pid });
}

const plain = () => start([]);
const signingIn = () => start([corp.entry('corp')]);
const withSession = await signingIn();
const ada = visitor(withSession, 'ada');
await ada.navigate(`https://${GUARDED}/`);

const CASES = {
  'no policy, no provider': [await plain(), OPEN, '/'],
  'no policy, sign-in on': [await signingIn(), OPEN, '/'],
  'mount, no policy, no provider': [await plain(), SHARED, '/shop/open/'],
  'mount, no policy, sign-in on': [await signingIn(), SHARED, '/shop/open/'],
  token: [await signingIn(), GUARDED, '/', `Authorization: Bearer ${await corp.token(CLAIMS)}`],
  session: [withSession, GUARDED, '/', `Cookie: ${ada.cookie(GUARDED)}`],
};
await pin(process.pid, cores.load);
const RATIOS = [
  ['session', 'token'],
  ['token', 'no policy, no provider'],
  ['session', 'no policy, no provider'],
  ['no policy, sign-in on', 'no policy, no provider'],
  ['mount, no policy, sign-in on', 'mount, no policy, no provider'],
];

async function microsecondsPerRequest([{ pid, external }, host, path, ...headers]) {
  const usedMs = meterCpu([pid]);
  const wrk = ['wrk', '-t1', '-c8', '-d2s', ...[`Host: ${host}`, ...headers].flatMap((header) => ['-H', header])];
  const report = await run([...wrk, `http://${external.address}:${external.http}${path}`]);
  if (/Non-2xx|Socket errors/.test(report)) throw new Error(`Requests failed:\n${report}`);
  backend.requests.length = 0;
  return (usedMs() * 1000) / Number(/(\d+) requests in/.exec(report)[1]);
}

const rounds = [];
while (rounds.length < ROUNDS) {
  const loads = Object.entries(CASES).map(async ([name, each]) => [name, await microsecondsPerRequest(each)]);
  rounds.push(Object.fromEntries(await Promise.all(loads)));
}
for (const [one, other] of RATIOS) {
  const ratios = rounds.map((round) => round[one] / round[other]).sort((a, b) => a - b);
  const [low, median, high] = [0.25, 0.5, 0.75].map((share) => ratios[Math.floor(share * ROUNDS)].toFixed(2));
  console.log(`${one} / ${other}: ${median} (${low}–${high})`);
}
await scope.stop();
