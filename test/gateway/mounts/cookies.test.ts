// A mounted application's cookies. test/cluster/browser-cookies.test.ts shows that a browser agrees.
import test from 'ava';
import { startGateway, testServices } from '../../harness/gateway.ts';
import { APPS, BARE, mountScenarios } from '../../harness/mounts.ts';
import { kingress, path, rule, servicePolicy, withPolicy } from '../../harness/objects.ts';
import { http2Connection, http2Get, rawConnection } from '../../harness/raw-http.ts';

const HOST_ONLY = 'Secure; Path=/';
const stored = (mount, rest) => `__Host-Http-!shop!${mount}|${rest}`;

const scenario = mountScenarios(test);

/** The lines that the client gets for one that the application sets. */
async function baked({ through }, url, line, cookie) {
  return (await through(url, { 'set-cookie': line }, { sent: cookie && { cookie } }))['set-cookie'];
}

async function received({ through, lastSeen }, url, cookie) {
  await through(url, {}, { sent: { cookie } });
  return lastSeen().cookie;
}

scenario('a __Host- cookie keeps its path, and an HttpOnly one is stored under its mount’s name', async (t, mounts) => {
  const set = (line, mount = 'app') => baked(mounts, `${APPS}/shop/${mount}/a/b`, line);
  for (const name of ['__Host-s', '__HOST-s', '__Host-Http-s']) {
    const line = `${name}=1; ${HOST_ONLY}; httponly`;
    t.deepEqual(await set(line), [stored('app', line)]);
    t.deepEqual(await set(line, 'kept'), [stored('kept', line)]);
    t.deepEqual(await set(line, 'raw'), [line]);
  }
  for (const line of [`__Host-csrf=HttpOnly; ${HOST_ONLY}`, `__Host-csrf=1; ${HOST_ONLY}; Max-Age=60`]) {
    t.deepEqual(await set(line), [line]);
  }
  for (const name of ['__Secure-s', '__Http-s', 'x__Host-s']) {
    t.deepEqual(await set(`${name}=1; HttpOnly; ${HOST_ONLY}`), [`${name}=1; HttpOnly; Secure; Path=/shop/app/`]);
  }
});

scenario('a stored cookie comes back to its own application alone', async (t, mounts) => {
  const jar = ['__Host-s=planted', 'a=1', stored('app', '__Host-s=a=b'), stored('app2', '__Host-s=2')];
  const seenAt = (path, cookie = jar.join('; ')) => received(mounts, APPS + path, cookie);
  t.is(await seenAt('/shop/app/'), 'a=1; __Host-s=a=b');
  t.is(await seenAt('/.well-known/openid-configuration/shop/app'), 'a=1; __Host-s=a=b');
  t.is(await seenAt('/shop/app2/'), 'a=1; __Host-s=2');
  for (const other of ['/shop/kept/', '/shop/raw/', '/shop/app3/', '/']) {
    t.is(await seenAt(other), '__Host-s=planted; a=1', other);
  }
  t.is(await seenAt('/', jar[2]), undefined);
  t.is(await seenAt('/shop/app/', 'a=1;b ;  c=2'), 'a=1;b ;  c=2', 'other requests are not touched');

  const { gateway, lastSeen } = mounts;
  await http2Get(http2Connection(t, gateway), {
    ':authority': 'apps.example.com',
    ':path': '/shop/app2/',
    cookie: jar,
  });
  t.is(lastSeen().cookie, 'a=1; __Host-s=2');
  const connection = rawConnection(t, gateway);
  const lines = jar.map((each) => `cookie: ${each}\r\n`).join('');
  connection.write(`GET /shop/app/ HTTP/1.1\r\nhost: apps.example.com\r\n${lines}\r\n`);
  await connection.until(/\r\n\r\n/);
  t.is(lastSeen().cookie, 'a=1; __Host-s=a=b');

  const answered = await mounts.through(`${APPS}/shop/app/`, { location: '/x' }, { sent: { cookie: jar[2] } });
  t.is(answered.location, '/shop/app/x');
});

scenario('a stored cookie is deleted or replaced even by a line that does not say HttpOnly', async (t, mounts) => {
  const held = stored('app', '__Host-s=1');
  const set = (line, cookie) => baked(mounts, `${APPS}/shop/app/`, line, cookie);
  const deletion = (attributes) => stored('app', `__Host-s=; ${attributes}; HttpOnly; Max-Age=0`);
  for (const expiry of ['Max-Age=0', 'expires=Thu, 01 Jan 1970 00:00:00 GMT']) {
    const attributes = `${HOST_ONLY}; ${expiry}`;
    t.deepEqual(await set(`__Host-s=x; ${attributes}`, held), [deletion(attributes)]);
    t.deepEqual(await set(`__Host-s=x; ${attributes}`), [`__Host-s=x; ${attributes}`, deletion(attributes)]);
  }
  t.deepEqual(await set(`__Host-s=2; ${HOST_ONLY}`, held), [`__Host-s=2; ${HOST_ONLY}`, deletion(HOST_ONLY)]);
});

scenario('no application can write the stored name of a neighbour’s cookie', async (t, mounts) => {
  const planted = stored('app', `__Host-s=evil; ${HOST_ONLY}`);
  const lines = [planted, `${planted}; HttpOnly`, `= ${planted}`, 'a=1; Path=/shop/app2/'];
  for (const path of ['/shop/app2/', '/shop/raw/', '/']) {
    t.deepEqual(await baked(mounts, APPS + path, lines), ['a=1; Path=/shop/app2/'], path);
  }
});

scenario(
  'a cookie for the application’s root covers the mount and no more, with or without a path',
  async (t, mounts) => {
    const roots = {
      [`${APPS}/shop/app/`]: '/shop/app/',
      [`${APPS}/shop/app/login?next=/a/b`]: '/shop/app/',
      [`${APPS}/shop/kept`]: '/shop/kept',
      [`${BARE}/shop/app`]: '/shop/app',
    };
    for (const [url, root] of Object.entries(roots)) {
      const lines = ['a=1', 'b=2; Path=/', 'c=3; Path=relative'];
      const expected = [`a=1; Path=${root}`, `b=2; Path=${root}`, `c=3; Path=relative; Path=${root}`];
      t.deepEqual(await baked(mounts, url, lines), expected, url);
    }
    for (const path of ['/shop/app/a/b', '/shop/kept/login', '/shop/raw/', '/']) {
      t.deepEqual(await baked(mounts, APPS + path, 'a=1'), ['a=1'], path);
    }
  },
);

scenario('a deletion also reaches the cookie that a script has set for the root', async (t, mounts) => {
  const set = (line, path = '/logout') => baked(mounts, `${BARE}/shop/app${path}`, line);
  for (const expiry of [
    'Max-Age=0',
    'Expires=Thu, 01 Jan 1970 00:00:00 GMT',
    'expires=Mon, 11-Oct-1999 22:00:00 GMT',
  ]) {
    const atRoot = (rest) => `a=; ${expiry}${rest}; Path=/; Max-Age=0`;
    t.deepEqual(await set(`a=x; ${expiry}; Path=/`), [`a=x; ${expiry}; Path=/shop/app`, atRoot('; Path=/')]);
    t.deepEqual(await set(`a=x; ${expiry}`), [`a=x; ${expiry}`, atRoot('')]);
  }
  const others = [
    'a=; Max-Age=0; Path=/; HttpOnly',
    'a=; Max-Age=0; Path=/api',
    'a=1; Expires=Fri, 01 Jan 2100 00:00:00 GMT',
  ];
  for (const line of others) t.is((await set(line)).length, 1, line);
  t.deepEqual(await set('a=; Max-Age=0', '/account/logout'), ['a=; Max-Age=0']);
});

scenario('a deletion also reaches the cookie that a script has set without a path', async (t, mounts) => {
  const set = (line, cookie) => baked(mounts, `${APPS}/shop/app/logout`, line, cookie);
  const line = 'theme=; Max-Age=0; Path=/';
  t.deepEqual(await set(line, 'a=1; theme=dark'), [`${line}shop/app/`, `${line}; Path=/shop/app; Max-Age=0`]);
  t.deepEqual(await set(line, 'a=theme=1; mytheme=dark'), [`${line}shop/app/`]);
  t.is((await set('theme=; Max-Age=0; Path=/api', 'theme=dark')).length, 1);
});

scenario('a deletion spares the cookies of an application at the root', async (t, mounts) => {
  const lines = ['sessionid=; Max-Age=0; Path=/', 'csrftoken=; Max-Age=0; Path=/'];
  t.deepEqual(
    await baked(mounts, `${APPS}/shop/app/logout`, lines),
    lines.map((line) => `${line}shop/app/`),
  );
});

test.serial("the policy of an application at the root cannot set a mount's stored cookie", async (t) => {
  const root = kingress('shop/root', rule('apps.example.com', path('root-1')), { labels: withPolicy('root') });
  const base = { 'shared-hosts': '[{host: apps.example.com, root-namespace: shop}]' };
  const gateway = await startGateway(t, { base, objects: [root, await testServices(t, ['shop/root-1'])] });
  // The gateway answers a preflight itself, and no script looks at the cookies of its own answers.
  const cookiesWith = async (line) => {
    const spec = { cors: { allowOrigins: ['*'] }, responseHeaders: { set: { 'Set-Cookie': line } } };
    await gateway.apply(servicePolicy('shop/root', spec));
    const headers = { origin: APPS, 'access-control-request-method': 'PUT' };
    const answer = await gateway.send(`${APPS}/`, { method: 'OPTIONS', headers });
    t.is(answer.status, 204);
    return answer.headers['set-cookie'];
  };
  t.is(await cookiesWith(stored('app', `__Host-id=x; HttpOnly; ${HOST_ONLY}`)), undefined);
  t.deepEqual(await cookiesWith('own=1'), ['own=1']);
});
