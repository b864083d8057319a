// The URLs in a mounted application's response headers.
import test from 'ava';
import { APPS, BARE, mountScenarios } from '../../harness/mounts.ts';

const RESOURCE = '/.well-known/oauth-protected-resource';

/** Each value is written once: `§` stands where the gateway adds the prefix. */
const REWRITTEN = {
  link: [
    '<§/items?page=2>; rel=next',
    `<§/a,b>; rel="next last"; title="</no>, \\"x\\"; anchor=/no", <${APPS}§/c>;ANCHOR = "§/d#e", <//other.test/f>`,
    '<g>; anchor=§/h, </shop/app/i>; title="/no"',
    '<§/a.png>; imagesrcset="§/a,/1.png 1x,§/b.png 2x, §/c.png, data:image/png;base64,/9j 3x, https://other.test/d 4x"',
    '<§/unclosed',
    '<§/%1%s>; anchor="§/unclosed\\',
  ],
  refresh: ['0; url=§/next', "5;URL = '§/a?b'", '1,§/x', `0.5 ${APPS}§/`, '0; url="/shop/app"', '3', '0;url=a/b'],
  'hx-location': ['§/x', '{"values":{"path":"/no"},"target":"path","path" : "§/x?\\"}"}', '{"path":"x/y"}'],
  'hx-push-url': ['§/x', 'false'],
  'x-action-redirect': ['§/done;push', '/shop/app;replace'],
  'www-authenticate': [
    `Basic realm="/no", Bearer error="resource_metadata=/no", resource_metadata="${APPS}§${RESOURCE}/mcp"`,
    `Bearer resource_metadata=${APPS}§${RESOURCE}`,
    `Bearer resource_metadata="${APPS}${RESOURCE}/shop/app/mcp"`,
    `Bearer resource_metadata="${APPS}§${RESOURCE}/shop/app3"`,
    'Negotiate /9j+a/==, Bearer authorization_uri="§/authorize"',
  ],
  location: [
    '/.well-known/openid-configuration/shop/app',
    '/.well-known/oauth-authorization-server/shop/app/tenant',
    '§/.well-known/other/shop/app',
  ],
  'reporting-endpoints': ['a="§/reports", b="https://other.test/r"'],
  'speculation-rules': ['"§/a.json", "§/b.json"'],
  'report-to': [`{"group":"url","endpoints":[{"url":"${APPS}§/r"},{"url":"§/s"}]}, {"endpoints":[{"url":"§/t"}]}`],
  'content-security-policy': [`script-src ${APPS}/js/; report-uri §/a ${APPS}§/b, img-src *;report-uri §/c`],
  'content-security-policy-report-only': ["default-src 'self'; report-uri §/a"],
  'use-as-dictionary': ['match="§/*", id="/no"'],
  'x-unknown': ['/no'],
};
const PLAIN = `content-location operation-location azure-asyncoperation sourcemap x-sourcemap hx-redirect hx-replace-url
  x-inertia-location x-nextjs-redirect x-remix-redirect turbolinks-location x-up-location x-pjax-url`.split(/\s+/);
for (const name of PLAIN) REWRITTEN[name] = ['§/x?y', `${APPS}§/x`, 'https://other.test/x'];

const scenario = mountScenarios(test);

scenario('every URL that leaves the mount gets its prefix, and no other text does', async (t, { through }) => {
  for (const [name, values] of Object.entries(REWRITTEN)) {
    for (const value of values) {
      const sent = { [name]: value.replaceAll('§', '') };
      t.is((await through(`${APPS}/shop/app/`, sent))[name], value.replaceAll('§', '/shop/app'), name);
    }
    const sent = { [name]: values[0].replaceAll('§', '') };
    t.like(await through(`${APPS}/shop/raw/`, sent), sent);
    t.like(await through('http://app.shop.example.com/', sent), sent);
  }
  t.like(await through(`${APPS}/shop/app/`, { link: ['<a>', '</b>'], 'hx-location': '{"path":"\\/c\\/d"}' }), {
    link: '<a>, </shop/app/b>',
    'hx-location': '{"path":"/shop/app/c/d"}',
  });
});

scenario(
  'a full URL in a neighbour’s mount stays, and any other URL is the application’s own',
  async (t, { through }) => {
    const location = async (value) => (await through(`${APPS}/shop/app/`, { location: value })).location;
    const neighbours = [
      '/shop/app2/callback?code=1',
      '/shop/app2',
      '/shop/raw/',
      '/shop/kept#x',
      `${RESOURCE}/shop/app2`,
    ];
    for (const path of neighbours) {
      for (const origin of [APPS, '//apps.example.com']) t.is(await location(origin + path), origin + path);
      t.is(await location(path), `/shop/app${path}`);
    }
    for (const path of [
      '/shop/absent/callback',
      '/shop/app22/',
      '/shop',
      '/shop/app2 x/',
      '/%00',
      '/a/../shop/app2/',
    ]) {
      t.is(await location(APPS + path), `${APPS}/shop/app${path}`);
    }

    const own = Array.from({ length: 20 }, (_, index) => `<${APPS}§/files/${index}>`);
    const sent = {
      link: [`<${APPS}/shop/raw/a>`, ...own, `<${APPS}/shop/raw/b>`].join(', '),
      'content-security-policy': `report-uri ${APPS}/shop/app2/csp §/csp`,
      location: `${APPS}/shop/app2/`,
    };
    const withMark = (mark) =>
      Object.fromEntries(Object.entries(sent).map(([name, value]) => [name, value.replaceAll('§', mark)]));
    t.like(await through(`${APPS}/shop/app/`, withMark('')), withMark('/shop/app'));
  },
);

scenario('a redirect to the gateway’s own paths for sign-in stays', async (t, { through }) => {
  for (const url of ['/.portico/logout', `${APPS}/.portico/logout`, `${APPS}/.portico/callback?code=1`]) {
    const sent = { location: url, 'hx-redirect': url };
    t.like(await through(`${APPS}/shop/app/`, sent), sent);
  }
});

scenario('a relative Location at the bare prefix leads into the mount', async (t, { through }) => {
  const location = async (url, value) => (await through(url, { location: value })).location;
  for (const relative of ['login', './login?next=a:b', 'orders/7']) {
    t.is(await location(`${BARE}/shop/app?q`, relative), `/shop/app/${relative}`);
    for (const url of [`${BARE}/shop/app/`, `${BARE}/shop/kept`]) t.is(await location(url, relative), relative, url);
  }
  for (const other of ['?page=2', '#top', '', 'mailto:a@other.test', '//other.test/x', '/shop/app/x']) {
    t.is(await location(`${BARE}/shop/app`, other), other);
  }
  t.is(await location(`${BARE}/shop/app`, '/x'), '/shop/app/x');
});

scenario('a relative scope cannot multiply the path of its request', async (t, { through }) => {
  const scopes = async (count) => {
    const sent = { 'service-worker-allowed': Array(count).fill('.') };
    return (await through(`${APPS}/shop/app/${'a'.repeat(5000)}/sw.js`, sent))['service-worker-allowed']?.length;
  };
  t.is(await scopes(1), '/shop/app//'.length + 5000);
  t.is(await scopes(100), undefined);
});

scenario('a router that knows its base path adds it by itself', async (t, { through }) => {
  const sent = { 'x-action-redirect': '/done;push', 'x-remix-redirect': '/done' };
  t.like(await through(`${APPS}/shop/kept/`, { ...sent, location: '/x' }), { ...sent, location: '/shop/kept/x' });
});

scenario('no header extends a service worker or a report to the neighbours', async (t, { through }) => {
  const scope = async (value) =>
    (await through(`${APPS}/shop/app/js/v1/sw.js`, { 'service-worker-allowed': value }))['service-worker-allowed'];
  for (const wide of ['/', APPS, '/shop/app', '../../..', '/shop/app/../', '/%2E%2e/', '\\', '/shop/app/..\\']) {
    t.is(await scope(wide), '/shop/app/', wide);
  }
  for (const narrow of ['/js/', '..', '/shop/app/js/']) t.is(await scope(narrow), '/shop/app/js/', narrow);
  for (const [name, value] of Object.entries({ 'alt-svc': 'h3=":443"', nel: '{"report_to":"a"}' })) {
    t.false(name in (await through(`${APPS}/shop/app/`, { [name]: value })), name);
  }
});

scenario('a Referrer-Policy that would hide strays tells the own origin alone more', async (t, { through }) => {
  const policy = async (url, value) => (await through(url, { 'referrer-policy': value }))['referrer-policy'];
  const replaced = {
    'no-referrer': 'same-origin',
    'No-Referrer': 'same-origin',
    origin: 'origin-when-cross-origin',
    'unsafe-url, strict-origin ,unknown': 'unsafe-url, strict-origin-when-cross-origin ,unknown',
    'no-referrer,no-referrer-when-downgrade': 'same-origin,no-referrer-when-downgrade',
    'strict-origin-when-cross-origin': 'strict-origin-when-cross-origin',
  };
  for (const [value, expected] of Object.entries(replaced)) {
    for (const mount of ['app', 'kept']) t.is(await policy(`${APPS}/shop/${mount}/`, value), expected);
    for (const url of [`${APPS}/shop/strict/`, `${APPS}/shop/raw/`, `${APPS}/`, 'http://app.shop.example.com/']) {
      t.is(await policy(url, value), value, url);
    }
  }
  t.is(await policy(`${APPS}/shop/app/`, ['unsafe-url', 'no-referrer']), 'unsafe-url, same-origin');
});

scenario('a redirect that may leave its mount takes no Referer along', async (t, { through }) => {
  const policy = async (mount, location, status = 302) =>
    (await through(`${APPS}/shop/${mount}/a/b`, { location, 'referrer-policy': 'same-origin' }, { status }))[
      'referrer-policy'
    ];
  for (const outside of ['/login', `${APPS}/`, '/shop/raw2', '../../x', '/shop/raw/../x']) {
    t.is(await policy('raw', outside), 'no-referrer', outside);
  }
  for (const other of ['/shop/raw', '/shop/raw/x', '../x', '?a=/', 'https://other.test/']) {
    t.is(await policy('raw', other), 'same-origin', other);
  }
  t.is(await policy('raw', '/login', 201), 'same-origin');
  t.is(await policy('app', '/login'), 'same-origin');
});

scenario(
  'headers as large as a backend may send are rewritten, or refused for their many parts',
  async (t, { through }) => {
    const names = ['link', 'refresh', 'report-to', 'www-authenticate', 'service-worker-allowed', 'set-cookie'];
    const refused = ['report-to "', 'service-worker-allowed \\', 'service-worker-allowed /', 'set-cookie ;'];
    for (const name of names) {
      for (const filler of [' ', 'a', '=', '"', '<', '\\', ';', '/']) {
        const sent = { [name]: `a=/${filler.repeat(100_000)}.`, location: '/x' };
        const { location } = await through(`${APPS}/shop/app/`, sent);
        const isRefused = refused.includes(`${name} ${filler}`);
        t.is(location, isRefused ? undefined : '/shop/app/x', `${name} of ${filler}`);
      }
    }
  },
);
