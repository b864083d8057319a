import test from 'ava';
import { startGateway, testServices } from '../../harness/gateway.ts';
import { kingress, path, route, rule } from '../../harness/objects.ts';

const AT = 'spec.rules[0].http.paths[0]';
const withPath = (bad) => kingress('shop/bad', rule('bad.test', bad));
const appending = (appendHeaders) => withPath(path('a', { appendHeaders }));
const foreign = path('a');
foreign.splits[0].serviceNamespace = 'bank';

const CASES = {
  'a line break in a header': [
    appending({ 'X-Note': 'a\nb' }),
    `${AT}.appendHeaders["X-Note"]: "a\\nb" has a line break or control character; remove that character`,
  ],
  'an appended Host': [
    appending({ Host: 'x' }),
    `${AT}.appendHeaders["Host"]: Host cannot be used here; match it with hosts, and change it with rewriteHost`,
  ],
  'a pseudo-header': [
    appending({ ':path': '/' }),
    `${AT}.appendHeaders[":path"]: ":path" is not a header name; use letters, digits and "-"`,
  ],
  'a private header': [
    withPath(path('a', { headers: { 'X-Portico-Listener': 'local' } })),
    `${AT}.headers["X-Portico-Listener"]: the gateway manages x-portico-listener itself; remove it`,
  ],
  'a match on a header that the gateway drops': [
    withPath(path('a', { headers: { X_Forwarded_For: '10.0.0.1' } })),
    `${AT}.headers["x_forwarded_for"]: the gateway drops x_forwarded_for from every request, so nothing would match; match a header of another name`,
  ],
  'a bad host': [
    kingress('shop/bad', rule('http://bad.test/', path('a'))),
    'spec.rules[0].hosts[0]: "http://bad.test/" is not a host name; use letters, digits, "-" and ".", with no scheme, path or wildcard',
  ],
  'a bad rewriteHost': [
    withPath(path('a', { rewriteHost: 'a\r\nb' })),
    `${AT}.rewriteHost: "a\\r\\nb" is not a host name; use letters, digits, "-" and ".", with no scheme, path or wildcard`,
  ],
  'a path without its slash': [
    withPath(path('a', { path: 'api' })),
    `${AT}.path: "api" does not start with "/"; write a literal prefix such as /api`,
  ],
  'a path that no request can have': [
    withPath(path('a', { path: '/a/../b' })),
    `${AT}.path: "/a/../b" has a dot segment; write the path that it resolves to`,
  ],
  'splits that do not add up': [
    withPath(path({ a: 60, b: 30 })),
    `${AT}.splits: the percentages add up to 90; make them add up to 100`,
  ],
  'a negative split': [
    withPath(path({ a: -10, b: 110 })),
    `${AT}.splits[0].percent: -10 is not a percentage; use a whole number from 0 to 100`,
  ],
  'no split': [withPath(path({})), `${AT}.splits: there is no split; name at least one Service`],
  'no path': [withPath([]), 'spec.rules[0].http.paths: there is no path; add one'],
  'an unknown visibility': [
    kingress('shop/bad', rule('bad.test', path('a'), 'Private')),
    'spec.rules[0].visibility: "Private" is not ExternalIP or ClusterLocal; correct this field',
  ],
  'a missing Service': [
    withPath(path('gone')),
    `${AT}.splits[0].serviceName: Service "shop/gone" does not exist; create it, or correct the name`,
    'BackendNotFound',
  ],
  'a missing port': [
    withPath(path('a', { port: 8080 })),
    `${AT}.splits[0].servicePort: Service "shop/a" has no port 8080 (it has http:80); name one of its ports`,
    'BackendNotFound',
  ],
  'a backend in another namespace': [
    withPath(foreign),
    `${AT}.splits[0].serviceNamespace: "bank" is not this KIngress's namespace; use a Service in "shop"`,
    'BackendNotAllowed',
  ],
};

async function start(t) {
  return startGateway(t, { objects: await testServices(t, ['shop/a', 'shop/b', 'bank/a']) });
}

test.serial(
  'each fault is named with its field, value and fix, reaches no gateway, and hurts no neighbour',
  async (t) => {
    const gateway = await start(t);
    const named = Object.entries(CASES).map(([what, [bad, message, reason = 'InvalidSpec']], index) => {
      const object = JSON.parse(
        JSON.stringify(bad)
          .replace('"name":"bad"', `"name":"bad-${index}"`)
          .replace('"bad.test"', `"bad-${index}.test"`),
      );
      return { what, object, index, expected: { reason, message } };
    });
    await gateway.apply(
      named.map(({ object }) => object),
      route('bank/good', 'a'),
    );
    await gateway.ready('bank/good');
    for (const { what, index, expected } of named) {
      t.like(await gateway.until(`shop/bad-${index}`, 'False'), expected, what);
      t.true([404, 503].includes(await gateway.reach(`http://bad-${index}.test/`)), what);
    }
    t.is(await gateway.reach('http://good.bank.example.com/'), 'bank/a');
    t.regex(await gateway.admin('/stats?filter=rds.routes.update_rejected'), /^(\S+: 0\n)+$/);
    t.true(gateway.events.some(({ subject, reason }) => subject.name === 'bad-0' && reason === 'InvalidSpec'));
  },
);

test.serial('a missing backend costs only its own path or share, which keeps its key', async (t) => {
  const gateway = await start(t);
  const paths = [
    path('gone', { path: '/lost' }),
    path({ a: 50, gone: 50 }, { path: '/half' }),
    path('a', { path: '/fine' }),
  ];
  await gateway.apply(
    kingress('shop/app', rule('app.test', paths)),
    kingress('bank/rest', rule('app.test', path('a'))),
  );
  t.is(await gateway.reach('http://app.test/lost'), 503);
  t.is(await gateway.reach('http://app.test/fine'), 'shop/a');
  const halves = await Promise.all(Array.from({ length: 40 }, () => gateway.reach('http://app.test/half')));
  t.deepEqual([...new Set(halves)].sort(), [503, 'shop/a']);
  await gateway.apply(await testServices(t, ['shop/gone']));
  await gateway.ready('shop/app');
  t.is(await gateway.reach('http://app.test/lost'), 'shop/gone');
});

test.serial(
  'the previous generation of a path serves until the new one can, but removals and visibility apply',
  async (t) => {
    const gateway = await start(t);
    const app = (to, more, visibility) =>
      kingress('shop/app', rule('app.test', [path(to, { path: '/x' }), ...more], visibility));
    await gateway.apply(app('a', [path('b', { path: '/old' })]));
    await gateway.ready('shop/app');
    for (const missing of ['late', 'later']) {
      await gateway.apply(app(missing, []));
      await gateway.until('shop/app', 'False', new RegExp(`"shop/${missing}"`));
      t.is(await gateway.reach('http://app.test/x'), 'shop/a');
      t.is(await gateway.reach('http://app.test/old'), 404);
    }
    await gateway.apply(app('later', [], 'ClusterLocal'));
    t.is(await gateway.reach('http://app.test/x'), 404);
  },
);

test.serial('values as people type them read like clean ones', async (t) => {
  const gateway = await start(t);
  const typed = path({ ' a ': '100' }, { path: ' /x ', port: ' HTTP', headers: { ' X-Tier': 'gold ' } });
  await gateway.apply(kingress('shop/app', rule(' App.TEST. ', typed, 'externalip '), { httpOption: 'enabled' }));
  await gateway.ready('shop/app');
  t.is(await gateway.reach('http://app.test/x', { headers: { 'x-tier': 'gold' } }), 'shop/a');
});
