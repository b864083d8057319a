// A real Keycloak over HTTPS, set up through its admin API as docs/identity-providers.md says.
import { readFileSync } from 'node:fs';
import { cp, symlink } from 'node:fs/promises';
import { connect, createServer } from 'node:net';
import { join } from 'node:path';
import { parse } from 'yaml';
import { serve } from './backend.ts';
import { send } from './client.ts';
import { startDaemon, tailOf } from './cluster/daemon.ts';
import { scratchFolder } from './command.ts';
import { reservePorts } from './ports.ts';
import { requireInstalled } from './programs/installed.ts';
import { fetchKeycloak } from './programs/keycloak.ts';
import { inRepository } from './programs/repository.ts';
import { waitFor } from './wait.ts';

export const PASSWORD = 'the-password-of-everybody';

const MANUAL = readFileSync(inRepository('docs/identity-providers.md'), 'utf8');
const [SECTION] = /^## Keycloak$.*?^## /ms.exec(MANUAL);
const [CLIENT, SETTINGS, PROGRAM] = [...SECTION.matchAll(/```(?:json|yaml)\n(.*?)```/gs)].map(([, text]) =>
  parse(text),
);

/** The manual's entry of `identity-providers`, its client for sign-in, and its client for a program. */
export const RECIPE = { entry: parse(SETTINGS['identity-providers'])[0], client: CLIENT, program: PROGRAM };

/** Listens on `address`, with a certificate of `authority`. While `down` is true, it cuts every connection. */
export async function startKeycloak(t, { address, authority }) {
  const [port] = await reservePorts();
  const relay = createServer((socket) => {
    const upstream = connect(port, '127.0.0.1');
    const cut = () => [socket, upstream].map((each) => each.destroy());
    for (const each of [socket, upstream]) each.on('error', cut).on('close', cut);
    socket.on('data', (data) => (keycloak.down ? cut() : upstream.write(data)));
    upstream.pipe(socket);
  });
  const origin = `https://${address}:${(await serve(t, relay, address)).port}`;
  const keycloak = { origin, down: false };
  const { logFile, exited } = await launch(t, { origin, port, tls: await authority.issue([address, 'localhost']) });

  async function call(method, path, headers, body) {
    const options = { method, headers, body, ca: authority.certificate, signal: AbortSignal.timeout(120_000) };
    const answer = await send({ address: '127.0.0.1', https: port }, `https://localhost${path}`, options);
    if (answer.status >= 300)
      throw new Error(`Keycloak answers ${method} ${path} with ${answer.status} ${answer.body}`);
    return answer.body ? JSON.parse(answer.body) : answer.headers.location?.split('/').at(-1);
  }

  async function token(realm, form) {
    const headers = { 'content-type': 'application/x-www-form-urlencoded' };
    const path = `/realms/${realm}/protocol/openid-connect/token`;
    return (await call('POST', path, headers, `${new URLSearchParams(form)}`)).access_token;
  }

  const asAdmin = { grant_type: 'client_credentials', client_id: 'admin', client_secret: PASSWORD };
  /** Resolves to the answer, or to the ID of what was created. */
  async function admin(method, path, body?) {
    const headers = { authorization: `Bearer ${await token('master', asAdmin)}`, 'content-type': 'application/json' };
    return call(method, `/admin/realms${path}`, headers, JSON.stringify(body));
  }

  const ended = exited.then(() => 'ended');
  const started = waitFor('Keycloak', () => token('master', asAdmin), { timeoutMs: 300_000, intervalMs: 500 });
  if ((await Promise.race([started, ended])) === 'ended') throw new Error(`Keycloak has ended:\n${tailOf(logFile)}`);

  return Object.assign(keycloak, {
    createRealm: (name, settings?) => createRealm({ origin, logFile, admin, token }, name, settings),
  });
}

async function launch(t, { origin, port, tls }) {
  requireInstalled('java');
  // Keycloak writes beside its bin/, so each run has a home of its own and the cache stays as it is.
  const home = await scratchFolder(t, { 'tls.crt': tls.certificate, 'tls.key': tls.key });
  const distribution = await fetchKeycloak();
  await cp(join(distribution, 'bin'), join(home, 'bin'), { recursive: true });
  for (const name of ['conf', 'lib']) await symlink(join(distribution, name), join(home, name));
  const flags = [
    '--optimized',
    '--cache=local',
    `--hostname=${origin}`,
    '--http-host=127.0.0.1',
    `--https-port=${port}`,
    `--https-certificate-file=${join(home, 'tls.crt')}`,
    `--https-certificate-key-file=${join(home, 'tls.key')}`,
    '--bootstrap-admin-client-id=admin',
    `--bootstrap-admin-client-secret=${PASSWORD}`,
    '--spi-events-listener--jboss-logging--success-level=info',
  ];
  // The optimizing compiler would cost more CPU time than it saves in a few minutes.
  const env = { ...process.env, JAVA_OPTS_APPEND: '-XX:TieredStopAtLevel=1', JAVA_OPTS_KC_HEAP: '-Xmx768m' };
  const daemon = startDaemon([join(home, 'bin/kc.sh'), 'start', ...flags], join(home, 'log'), env);
  t.teardown(() => daemon.kill());
  return daemon;
}

async function createRealm({ origin, logFile, admin, token }, name, settings) {
  await admin('POST', '', { realm: name, enabled: true, ...settings });
  const inRealm = (method, path, body?) => admin(method, `/${name}${path}`, body);
  return {
    issuer: `${origin}/realms/${name}`,
    admin: inRealm,
    token: (form) => token(name, form),

    /** Resolves to the client's ID, and the secret that Keycloak has made for it. */
    async addClient(client) {
      const id = await inRealm('POST', '/clients', client);
      return { id, secret: (await inRealm('GET', `/clients/${id}/client-secret`)).value };
    },
    /** Resolves to the user's ID, which is the `sub` of its tokens. */
    addUser(username, groups) {
      const profile = { email: `${username}@example.com`, emailVerified: true, firstName: username, lastName: 'Test' };
      const credentials = [{ type: 'password', value: PASSWORD }];
      return inRealm('POST', '/users', { username, enabled: true, ...profile, credentials, groups });
    },
    /** Counts the events of one user that Keycloak has logged, such as REFRESH_TOKEN. */
    events(type, userId) {
      const lines = readFileSync(logFile, 'utf8').split('\n');
      return lines.filter((line) => line.includes(`type="${type}"`) && line.includes(userId)).length;
    },
  };
}
