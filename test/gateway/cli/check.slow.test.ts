// `net-portico check` on applications of no known framework, behind a real gateway. test/apps has real frameworks.
import { gzipSync } from 'node:zlib';
import test from 'ava';
import { check } from '../../../src/cli/check/check.ts';
import { startBackend } from '../../harness/backend.ts';
import { netPortico } from '../../harness/command.ts';
import { sharedScenarios, startGateway } from '../../harness/gateway.ts';
import { kingress, path, route, rule, service } from '../../harness/objects.ts';

const annotated = (key, value) => ({ annotations: { [`portico.knative.dev/${key}`]: value } });
const KEEP = 'portico.knative.dev/prefix: keep';
const TYPES = { js: 'text/javascript', css: 'text/css', json: 'application/json' };
const PROSE = '<p>The server has written this page by itself.</p>';
const ROUTER = 'addEventListener("popstate", () => show(location.pathname)); go = (to) => history.pushState(0, "", to)';
const redirect = (location) => (response) => response.writeHead(302, { location }).end();

/** The application has the site that `serve` was last given: a body or a handler for each path, or for "*". */
async function startShop(t, shards, { portal = false } = {}) {
  let site = {};
  const app = await startBackend(t, 'app', {
    handle(request, response) {
      const [asked] = request.url.split('?');
      const found = site[asked] ?? site['*'];
      if (typeof found === 'function') return found(response, request);
      const type = (asked in site && TYPES[asked.split('.').at(-1)]) || 'text/html';
      response.writeHead(found === undefined ? 404 : 200, { 'content-type': type }).end(found);
    },
  });
  const other = await startBackend(t, 'other');
  const objects = [
    service('shop/app-1', app),
    service('shop/other-1', other),
    route('shop/app', 'app-1'),
    route('shop/kept', 'app-1', annotated('prefix', 'keep')),
    route('shop/off', 'app-1', annotated('strays', 'off')),
    route('shop/always', 'app-1', annotated('strays', 'redirect')),
    route('shop/raw', 'app-1', annotated('rewrite-responses', 'false')),
    route('shop/other', 'other-1'),
    ...(portal ? [kingress('shop/portal', rule('localhost', path('other-1')))] : []),
  ];
  const base = { 'shared-hosts': '[{host: localhost, root-namespace: shop}]', 'route-shards': shards };
  const gateway = await startGateway(t, { base, objects });
  const origin = `http://localhost:${gateway.ports.http}`;
  const serve = (files) => {
    site = files;
    app.requests.length = 0;
    other.requests.length = 0;
  };
  const checkSite = (at, files, headers = {}) => {
    serve(files);
    return check(new URL(origin + at), headers);
  };
  return { shards, origin, app, other, serve, check: checkSite };
}

const scenario = sharedScenarios(test, startShop);

/** Each finding as its problem and the settings that mend it. */
const advice = ({ findings }) => findings.map(({ problem, fix }) => [problem, ...fix.map(({ set }) => set)]);
const SILENT = { verdict: 'ok', findings: [], fix: [], unknown: [] };

const STYLED = { '/': `<link rel=stylesheet href=/site.css>${PROSE}`, '/site.css': 'p {}' };

scenario('references that the gateway leads back are listed, and are no problem', async (t, shop) => {
  const page = `<link rel=stylesheet href="/site.css"><a href=/orders>x</a><a href=about>x</a>
    <a href=/shop/other/>x</a><img src=//cdn.test/a.png><img src=blob:${shop.origin}/1><form action="${shop.origin}/login"></form>${PROSE}`;
  const report = await shop.check('/shop/app/deep/page', { ...STYLED, '/deep/page': page });
  t.like(report, { ...SILENT, mount: '/shop/app', stripsPrefix: true });
  t.deepEqual(report.strays, [
    { path: '/site.css', kind: 'file', redirected: true },
    { path: '/orders', kind: 'link', redirected: true },
    { path: '/shop/other/', kind: 'link', redirected: false },
    { path: '/login', kind: 'form', redirected: true },
  ]);
});

scenario('an application that expects its prefix needs prefix: keep, however it fails without', async (t, shop) => {
  for (const mount of ['/shop/app', '/shop/kept']) {
    const page = `<script src=${mount}/main.js></script>${PROSE}`;
    const based = { [`${mount}/`]: page, [`${mount}/main.js`]: '' };
    for (const otherwise of [undefined, redirect(`${mount}/`), page]) {
      const report = await shop.check(`${mount}/`, { ...based, '*': otherwise });
      if (mount === '/shop/kept') t.like(report, { ...SILENT, stripsPrefix: false });
      else t.deepEqual(advice(report), [['prefix', KEEP]]);
    }
  }
});

scenario('an application that does not expect its prefix must not have prefix: keep', async (t, shop) => {
  const { fix } = await shop.check('/shop/kept/', { '*': '<script src=/main.js></script>', '/main.js': '' });
  t.deepEqual(fix, [{ where: 'annotation to remove', set: KEEP }]);
  const { verdict, unknown } = await shop.check('/shop/kept/', STYLED);
  t.is(verdict, 'unknown');
  t.regex(unknown[0], /gives 404.*remove the annotation portico.knative.dev\/prefix: keep/);
});

scenario('a missing page is not blamed on the prefix', async (t, shop) => {
  const withoutSlash = { '/': redirect('/home'), '/shop/app/': redirect('/shop/app') };
  t.like(await shop.check('/shop/app/', withoutSlash), { verdict: 'unknown', findings: [] });
  const { unknown } = await shop.check('/shop/absent/', STYLED);
  t.regex(unknown[0], /may be no mount at all/);
});

scenario('a policy that hides the Referer is a problem only where the gateway cannot mend it', async (t, shop) => {
  const hidden = [['referer', 'same-origin']];
  const byHeader = (response) =>
    response.writeHead(200, { 'content-type': 'text/html', 'referrer-policy': 'no-referrer' }).end(STYLED['/']);
  t.like(await shop.check('/shop/app/', { ...STYLED, '/': byHeader }), SILENT);
  t.deepEqual(advice(await shop.check('/shop/raw/', { ...STYLED, '/': byHeader })), hidden);
  const meta = '<META name=Referrer content=" Origin">';
  t.deepEqual(advice(await shop.check('/shop/app/', { ...STYLED, '/': meta + STYLED['/'] })), hidden);
  t.deepEqual(advice(await shop.check('/shop/app/', { '/': `${meta}<script>fetch('/items')</script>` })), hidden);
  t.like(await shop.check('/shop/app/', { ...STYLED, '/': `${meta}<link rel=stylesheet href=site.css>` }), SILENT);
});

scenario('strays that are off, or that a portal gets, need the annotation', async (t, shop) => {
  const annotation = [['strays', 'portico.knative.dev/strays: redirect']];
  const report = await shop.check('/shop/off/a/b', { ...STYLED, '/a/b': STYLED['/'] });
  t.deepEqual([report.mount, advice(report)], ['/shop/off', annotation]);

  const withPortal = await startShop(t, shop.shards, { portal: true });
  t.deepEqual(advice(await withPortal.check('/shop/app/', STYLED)), annotation);
  t.like(await withPortal.check('/shop/always/', STYLED), SILENT);
  const ofThePortal = { '/': `<link rel=stylesheet href=/portal.css><a href=/>Home</a>${PROSE}` };
  t.like(await withPortal.check('/shop/app/', ofThePortal), SILENT);
});

scenario("a file of the application at a neighbour's path needs a base path", async (t, shop) => {
  const page = `<script src=/shop/other/a.js></script>${PROSE}`;
  t.like(await shop.check('/shop/app/', { '/': page }), SILENT);
  const report = await shop.check('/shop/app/', { '/': page, '/shop/other/a.js': '' });
  t.deepEqual(advice(report), [['strays', '/shop/app/']]);
});

scenario("a URL in an API's answer is a problem if it means the API itself", async (t, shop) => {
  const answering = (json) => shop.check('/shop/app/index.json', { '/index.json': json, '/orders': '[]' });
  const own = [`{"next":"https://localhost/orders?page=2"}`, '{"href": "\\/orders{?page}"}'];
  for (const json of own) t.deepEqual(advice(await answering(json)), [['body-url', '/shop/app/']]);
  const urls = [`${shop.origin}/shop/app/orders`, `${shop.origin}/shop/other/`, 'https://elsewhere.test/orders'];
  t.like(await answering(JSON.stringify({ urls, folder: '/orders' })), SILENT);
});

scenario.onOneTable('a router in the browser is told from scripts that only use the history', async (t, shop) => {
  const withScript = (html, code = ROUTER) =>
    shop.check('/shop/app/', { '/': html, '/main.js': 'import "./router.js"', '/router.js': code });
  const [outside, inside] = ['', '/shop/app'].map((at) => `<script type=module src=${at}/main.js></script>`);
  const needsBase = [['router', '/shop/app/']];
  t.deepEqual(advice(await withScript(outside)), needsBase);
  t.deepEqual(advice(await withScript(inside)), needsBase);
  for (const other of ['path+="#"===hash[0]?hash:"#"+hash', 'view = location.hash.slice(1).split("&")']) {
    t.deepEqual(advice(await withScript(outside, `${ROUTER}; ${other}`)), needsBase);
  }
  t.deepEqual(advice(await withScript(`${outside}${PROSE}<script>config = { basePath: "/" }</script>`)), needsBase);
  t.like(await withScript('<base href=/><script src=main.js></script>'), { fix: [{ where: '<base href>' }] });

  t.like(await withScript(outside, 'render()'), SILENT);
  t.like(await withScript(inside, `base = "/shop/app/"; ${ROUTER}`), SILENT);
  t.like(await withScript(`<meta name="root" content="/shop/app">${inside}`), SILENT);
  t.like(await withScript('<base href=/shop/app/><script src=main.js></script>'), SILENT);
  t.like(await withScript('<script src=./main.js></script>'), SILENT);
  for (const report of [
    await withScript(outside + PROSE),
    await withScript(outside, `${ROUTER}; show(location.hash.slice(1))`),
    await withScript('<script src=./main.js></script><a href=/orders>x</a>'),
    await shop.check('/shop/app/', { '*': '<script src=./main.js></script>', '/main.js': ROUTER }),
    await withScript('<script src=/main.js></script>'.repeat(8)),
  ]) {
    t.like(report, { verdict: 'ok', findings: [] });
    t.regex(report.unknown.join(), /what its scripts do with the address bar/);
  }
});

scenario.onOneTable("a router that has a server's links as its routes needs a base path", async (t, shop) => {
  const withCode = (code) =>
    shop.check('/shop/app/', {
      '/': `<script src=/main.js></script><a href=/>Home</a><a href=/orders>x</a>${PROSE}`,
      '/main.js': code,
    });
  const routes = 'routes = [{path:"/"}, {path:"/orders"}]';
  t.deepEqual(advice(await withCode(`${routes}; ${ROUTER}; anchor = location.hash.slice(1)`)), [
    ['router', '/shop/app/'],
  ]);
  t.like(await withCode(routes), SILENT);
  t.like(await withCode(`setCookie({path:"/"}); ${ROUTER}`), { verdict: 'ok', findings: [] });
});

scenario.onOneTable(
  'a fault that no page shows is named for a known framework, and doubted otherwise',
  async (t, shop) => {
    const blog = (at) =>
      shop.check('/shop/app/', { '/': `<link rel="https://api.w.org/"><a href=${at}/post>x</a>${PROSE}` });
    const { findings, fix } = await blog(shop.origin);
    t.like(findings, [{ problem: 'framework' }]);
    t.true(fix[0].set.includes(`'${shop.origin}/shop/app'`));
    t.like(await blog(`${shop.origin}/shop/app`), SILENT);

    const { unknown } = await shop.check('/shop/app/', { '/': `<script>config = {"baseUrl": "/"}</script>${PROSE}` });
    t.regex(unknown.join(), /with "\/" as their base/);
  },
);

scenario.onOneTable('a script that comes only in gzip is read, within the same limits', async (t, shop) => {
  const zipped = (code) =>
    shop.check('/shop/app/', {
      '/': '<script src=/main.js></script>',
      '/main.js': (response, { headers }) =>
        response.writeHead(headers['accept-encoding'] ? 200 : 500, { 'content-encoding': 'gzip' }).end(gzipSync(code)),
    });
  t.deepEqual(advice(await zipped(ROUTER)), [['router', '/shop/app/']]);
  t.regex((await zipped(Buffer.alloc(100_000_000))).unknown.join(), /past the limits/);
});

scenario.onOneTable('a page from the server needs its base if a router takes that for its root', async (t, shop) => {
  const withBase = (href, code) =>
    shop.check('/shop/app/', {
      '/': `<base href=${href}><script src=main.js></script>${PROSE}`,
      '/main.js': `${ROUTER}; ${code}`,
    });
  const root = 'const root=document.baseURI';
  t.deepEqual((await withBase('/', root)).fix, [{ where: '<base href>', set: '/shop/app/' }]);
  t.like(await withBase('/shop/app/', root), SILENT);
  t.like(await withBase('/', 'fetch(new URL(action, document.baseURI))'), { verdict: 'ok', findings: [] });
});

scenario.onOneTable('a script that takes over every link needs links that stay in the mount', async (t, shop) => {
  const selects = 'link = event.target.closest("a[href]:not([target]):not([download])")';
  const takesOver = `${selects}; history.pushState(0, "", link.href)`;
  const withLink = (href, code) =>
    shop.check('/shop/app/', { '/': `<script src=/main.js></script><a href=${href}>x</a>${PROSE}`, '/main.js': code });
  t.deepEqual(advice(await withLink('/orders', takesOver)), [['router', '/shop/app/']]);
  t.like(await withLink('/shop/app/orders', takesOver), SILENT);
  t.like(await withLink('/shop/other/', takesOver), SILENT);
  t.like(await withLink('/orders', `${selects}; count(link)`), SILENT);
  t.like(await withLink('/orders', `${ROUTER}; focusable = "a[href]:not([inert])"`), { verdict: 'ok', findings: [] });
});

scenario.onOneTable('modules past the limit are missed only if the page loads them at once', async (t, shop) => {
  const importing = (statement) => {
    const names = Array.from({ length: 100 }, (_, index) => `/m${index}.js`);
    return shop.check('/shop/app/', {
      '/': `<script type=module src=main.js></script>${PROSE}`,
      '/main.js': names.slice(0, 50).map(statement).join(';'),
      ...Object.fromEntries(names.map((name, index) => [name, index < 50 ? `import ".${names[index + 50]}"` : ''])),
    });
  };
  t.like(await importing((name) => `import(".${name}")`), SILENT);
  t.regex((await importing((name) => `import ".${name}"`)).unknown.join(), /past the limits/);
});

scenario.onOneTable('what a script does that no redirect can save is named, with its fix', async (t, shop) => {
  const running = (code, more) =>
    shop.check('/shop/app/', { '/': `<script type=module src=/main.js></script>${PROSE}`, '/main.js': code, ...more });
  const sockets = [
    'new WebSocket("/live")',
    "new WebSocket('wss://' + location.host + '/live')",
    // biome-ignore lint/suspicious/noTemplateCurlyInString: This is the text of a script.
    'const url = `${secure ? "wss" : "ws"}://${location.host}/live`',
  ];
  for (const code of sockets) {
    t.deepEqual(advice(await running(code)), [['websocket', '/shop/app/live']]);
    t.like(await running(code.replace('/live', '/shop/app/live')), SILENT);
  }
  const worker = await running("navigator.serviceWorker.register('/sw.js')");
  t.deepEqual(advice(worker), [['worker', "'/shop/app/sw.js'"]]);
  t.like(await running("navigator.serviceWorker.register('sw.js')"), SILENT);

  const lazy = 'import("./lazy.js")';
  t.deepEqual(advice(await running(lazy, { '/lazy.js': 'import{a}from"./main.js"' })), [['module', '/shop/app/']]);
  t.like(await running(lazy, { '/lazy.js': 'export default 1' }), SILENT);

  const { verdict, unknown } = await running('document.cookie = "session=; Max-Age=0; path=/"');
  t.is(verdict, 'ok');
  t.regex(unknown[0], /cookie.*the path must be \/shop\/app\/\./);
});

scenario.onOneTable(
  "the user's headers stay in the mount, no link is followed, and no other origin is asked",
  async (t, shop) => {
    const elsewhere = await startBackend(t, 'elsewhere');
    const away = `//localhost:${elsewhere.port}`;
    const page = `<script src=${away}/a.js></script><script src=/shop/other/a.js></script><script src=moved.js></script>
    <script src=sibling.js></script><script src=main.js></script><img src="${shop.origin}${away}/a.png">
    <a href=/logout>x</a><a href=logout>x</a><form action=/delete></form>`;
    const site = {
      '/': (response, { headers }) =>
        headers.cookie === 'mine=1; seen=1'
          ? response.writeHead(200, { 'content-type': 'text/html' }).end(page)
          : response.writeHead(302, { location: '/', 'set-cookie': 'seen=1' }).end(),
      '/moved.js': redirect(`http://127.0.0.1:${elsewhere.port}/a.js`),
      '/sibling.js': redirect('../other/a.js'),
      '/main.js': `import "${away}/b.js"; import "../other/b.js"`,
    };
    const report = await shop.check('/shop/app/', site, { authorization: 'Bearer secret', cookie: 'mine=1' });
    t.is(report.verdict, 'ok');
    t.deepEqual(elsewhere.requests, []);
    t.true(shop.other.requests.length > 0);
    for (const { method, headers } of shop.other.requests) {
      t.deepEqual([method, headers.authorization, headers.cookie], ['HEAD', undefined, undefined]);
    }
    for (const { method, url, headers } of shop.app.requests) {
      t.deepEqual([method, headers.authorization], ['GET', 'Bearer secret']);
      t.notRegex(url, /logout|delete/);
    }
  },
);

scenario.onOneTable('what cannot be seen is said, and is no verdict', async (t, shop) => {
  const cases = [
    [(response) => response.writeHead(401).end(), /gives 401, so pass a token/],
    [redirect('https://login.test/'), /leaves \/shop\/app\/.*sign-in/],
    [(response) => response.writeHead(503).end(), /gives 503/],
    [redirect('/'), /circle/],
  ];
  for (const [handler, expected] of cases) {
    const { verdict, unknown } = await shop.check('/shop/app/', { '*': handler });
    t.is(verdict, 'unknown');
    t.regex(unknown[0], expected);
  }
});

scenario.onOneTable('an endless application takes a bounded number of requests and bytes', async (t, shop) => {
  let sent = 0;
  const endless = (type, chunk) => (response) => {
    const write = () => {
      sent += chunk.length;
      if (!response.destroyed) response.write(chunk, () => setImmediate(write));
    };
    response.writeHead(200, { 'content-type': type });
    write();
  };
  const many = (text) => Array.from({ length: 5000 }, (_, index) => text(index)).join('');
  const sites = [
    { '/': endless('text/html', '<div>'.repeat(10_000)) },
    {
      '/': endless(
        'application/json',
        many((index) => `"${shop.origin}/${index}",`),
      ),
    },
    {
      '/': many((index) => `<script src=/${index}.js></script><a href=/${index}>x</a>`),
      '*': endless(
        'text/javascript',
        many((index) => `import "./m${index}.js"; fetch("/c${index}"); ws path: .cookie=`),
      ),
    },
  ];
  for (const site of sites) {
    sent = 0;
    const { unknown } = await shop.check('/shop/app/', site);
    t.regex(unknown.join(), /past the limits/);
    t.true(shop.app.requests.length < 100, `${shop.app.requests.length} requests`);
    t.true(sent < 2 ** 30, `${sent} bytes`);
  }
});

scenario.onOneTable(
  "the command ends in the verdict, and prints none of the application's control codes",
  async (t, shop) => {
    const url = `${shop.origin}/shop/off/?token=secret`;
    shop.serve({ '/': `<a href="/\x1b[2J\u009b\u202e&#10;Verdict: fine">x</a>${PROSE}` });
    const { code, stdout } = await netPortico(['check', url]);
    t.is(code, 1);
    t.regex(stdout, /^Problem: \/%1B\[2J%C2%9B%E2%80%AEVerdict:%20fine lies outside/);
    t.regex(stdout, /\nVerdict: The application needs this at \/shop\/off\/:\n\n +annotation: +\S+strays: redirect\n/);
    t.regex(stdout, /not into spec.template/);
    t.notRegex(stdout, /[^\n -~]|secret|its source/);

    shop.serve(STYLED);
    const silent = await netPortico(['check', `${shop.origin}/shop/app`, '-H', 'X-Token:  a: b ']);
    t.like(silent, {
      code: 0,
      stdout: 'Verdict: Found nothing that keeps it from working at /shop/app/.\n',
      stderr: '',
    });
    t.is(shop.app.requests[0].headers['x-token'], 'a: b');
    shop.serve({});
    t.like(await netPortico(['check', url, '-o', 'json']), { code: 2, json: { verdict: 'unknown' } });
  },
);

test('a mistaken command line is refused with the fix, and repeats no token', async (t) => {
  const { port, stop } = await startBackend(t, 'gone');
  stop();
  const url = `http://127.0.0.1:${port}/shop/app/`;
  const cases = [
    [['localhost/shop/app'], /Expected the URL of a mount/],
    [[`http://127.0.0.1:${port}`], /Expected the URL of a mount/],
    [[url, '-H', 'Bearer secret'], /header 1 of -H is not one line of the form "Name: value"/],
    [[url], /no answer from http:\/\/127.0.0.1:\d+.*ECONNREFUSED/],
  ];
  for (const [args, expected] of cases) {
    const { code, stderr } = await netPortico(['check', ...args]);
    t.is(code, 2);
    t.regex(stderr, expected);
    t.notRegex(stderr, /secret/);
  }
});
