import { createPrivateKey, X509Certificate } from 'node:crypto';
import { inspect } from 'node:util';
import test from 'ava';
import { ecKey, rsaKey, testAuthority, tlsSecret } from '../../harness/certificates.ts';
import { route } from '../../harness/objects.ts';
import { site, startTlsGateway } from '../../harness/tls-gateway.ts';

const JUNK = { certificate: 'junk', key: 'junk' };
const convert = (key, type) => createPrivateKey(key).export({ format: 'pem', type });

test.serial('a bad Secret is named by its own KIngress, and the rest serve, also on a new gateway', async (t) => {
  const gateway = await startTlsGateway(t);
  const [sound, other] = await Promise.all([1, 2].map(() => gateway.authority.issue(['*.test'])));
  const keyless = tlsSecret('shop', 'keyless', sound);
  delete keyless.data['tls.key'];
  const cases = [
    [tlsSecret('shop', 'junk', JUNK), /tls.crt holds no PEM certificate/],
    [tlsSecret('shop', 'mismatch', { ...sound, key: other.key }), /tls.key does not match/],
    [keyless, /tls.key is missing/],
    [await gateway.secret('shop/weak', 'weak.test', { key: rsaKey(1024) }), /RSA key of only 1024 bits/],
  ];
  await gateway.apply(
    cases.flatMap(([secret]) => [
      secret,
      site(`shop/${secret.metadata.name}`, `${secret.metadata.name}.test`, secret.metadata.name),
    ]),
    await gateway.secret('bank/vault', 'vault.test'),
    site('bank/vault', 'vault.test', 'vault'),
  );
  await gateway.ready('bank/vault');
  for (const [{ metadata }, why] of cases) {
    const { reason, message } = await gateway.until(`shop/${metadata.name}`, 'False', why);
    t.is(reason, 'InvalidCertificate');
    t.true(message.startsWith(`spec.tls[0].secretName: Secret "shop/${metadata.name}"`), message);
    t.is(await gateway.reach(`http://${metadata.name}.test/`), 'shop');
  }
  await gateway.restartEnvoy();
  t.is(await gateway.presented('vault.test'), 'bank/vault');

  const hosts = ['cart.shop', 'cart.shop.svc', 'cart.shop.svc.cluster.local'];
  const cart = route('shop/cart', 'web');
  cart.spec.tls = [{ hosts, secretName: 'junk', secretNamespace: 'shop' }];
  await gateway.apply(cart);
  t.is((await gateway.until('shop/cart', 'False')).message.split('\n').length, 1, 'once for three hosts');
});

test.serial(
  'a broken renewal leaves the last good certificate in service, raises an Event, and shows no key',
  async (t) => {
    const gateway = await startTlsGateway(t, { base: { 'log-level': 'debug' } });
    const good = await gateway.secret('shop/cart', 'cart.test');
    const stray = await gateway.secret('shop/cart', 'cart.test');
    await gateway.apply(good, site('shop/cart', 'cart.test', 'cart'));
    await gateway.ready('shop/cart');

    await gateway.apply({ ...good, data: { ...good.data, 'tls.key': stray.data['tls.key'] } });
    const event = await gateway.event('BrokenRenewal');
    t.like(event, { type: 'Warning', subject: { kind: 'Secret', namespace: 'shop', name: 'cart' } });
    t.regex(event.message, /does not match/);
    await gateway.restartEnvoy();
    t.is(await gateway.presented('cart.test'), 'shop/cart');
    t.is(gateway.condition('shop/cart').status, 'True');

    const swapped = { 'tls.crt': stray.data['tls.key'], 'tls.key': good.data['tls.key'].slice(0, 160) };
    await gateway.apply(
      { ...tlsSecret('shop', 'swapped', JUNK), data: swapped },
      site('shop/other', 'other.test', 'swapped'),
    );
    await gateway.until('shop/other', 'False', /may be swapped/);
    const { inputs, metrics } = gateway.reconciler;
    const shown = [
      JSON.stringify([gateway.logs, gateway.events, gateway.object('shop/cart'), gateway.object('shop/other')]),
      JSON.stringify([...inputs.secrets.all()]),
      inspect([...inputs.secrets.all()], { depth: null }),
      await metrics.registry.metrics(),
      await gateway.admin('/config_dump'),
    ].join('\n');
    t.notRegex(shown, /PRIVATE KEY-----/);
    for (const { data } of [good, stray]) {
      const [, , secondLine] = atob(data['tls.key']).split('\n');
      t.false(shown.includes(secondLine.slice(0, 20)) || shown.includes(data['tls.key'].slice(120, 160)));
    }

    await gateway.apply(await gateway.secret('shop/cart', 'cart.test', { label: 'mended' }));
    await gateway.untilPresented('cart.test', 'mended');
  },
);

test.serial(
  'of two namespaces with different Secrets for one host, one keeps winning and the other is told',
  async (t) => {
    const gateway = await startTlsGateway(t);
    const [older, younger] = ['bank', 'shop'].map((name) =>
      site(`${name}/half`, 'both.test', 'cert', { prefix: `/${name}` }),
    );
    const [banks, shops] = await Promise.all(['bank/cert', 'shop/cert'].map((id) => gateway.secret(id, 'both.test')));
    await gateway.apply(older, younger, shops);
    await gateway.ready('shop/half');
    await gateway.apply(banks);
    const told = /both.test is served with the certificate of KIngress "shop\/half", not Secret "bank\/cert"/;
    t.is((await gateway.until('bank/half', 'False', told)).reason, 'CertificateConflict');

    await gateway.restartController();
    t.is(await gateway.presented('both.test'), 'shop/cert');
    t.is(await gateway.reach('https://both.test/bank', { ca: gateway.ca }), 'bank');

    await gateway.apply({ ...banks, data: shops.data });
    await gateway.ready('bank/half');
    await gateway.apply(banks);
    await gateway.until('bank/half', 'False', told);
    await gateway.remove(younger);
    await gateway.ready('bank/half');
    t.is(await gateway.presented('both.test'), 'bank/cert');
  },
);

test.serial('PEM as people save it is served, with its chain', async (t) => {
  const gateway = await startTlsGateway(t);
  const intermediate = await testAuthority(gateway.authority);
  const rsa = rsaKey();
  const forms = {
    pkcs8: [rsa, (pem) => pem],
    pkcs1: [rsa, (pem) => ({ ...pem, key: convert(pem.key, 'pkcs1') })],
    sec1: [ecKey('P-256'), (pem) => ({ ...pem, key: convert(pem.key, 'sec1') })],
    p384: [ecKey('P-384'), (pem) => pem],
    crlf: [
      rsa,
      ({ certificate, key }) => ({
        certificate: certificate.replaceAll('\n', '\r\n'),
        key: key.replaceAll('\n', '\r\n'),
      }),
    ],
    prose: [
      rsa,
      ({ certificate, key }) => ({
        certificate: `subject=CN = a\n${certificate}`,
        key: `Bag Attributes\n${key.trim()}`,
      }),
    ],
  };
  for (const [name, [key, save]] of Object.entries(forms)) {
    const leaf = await intermediate.issue([`${name}.test`], { key });
    const saved = save({ ...leaf, certificate: leaf.certificate + intermediate.certificate });
    await gateway.apply(tlsSecret('shop', name, saved), site(`shop/${name}`, `${name}.test`, name));
    await gateway.ready(`shop/${name}`);
    t.is(await gateway.reach(`https://${name}.test/`, { ca: gateway.ca }), 'shop', name);
  }
});

test.serial('only the Secrets in use are held, and the first to expire is a metric', async (t) => {
  const gateway = await startTlsGateway(t);
  const { inputs, metrics } = gateway.reconciler;
  const held = () => [...inputs.secrets.all()].flatMap(([id, { pair }]) => (pair ? id : []));
  const [soon, late, unused] = await Promise.all(
    Object.entries({ soon: 10, late: 90, unused: 1 }).map(([name, days]) =>
      gateway.secret(`shop/${name}`, `${name}.test`, { days }),
    ),
  );
  const expiresWith = async ({ data }) => {
    const seconds = Date.parse(new X509Certificate(atob(data['tls.crt'])).validTo) / 1000;
    t.regex(
      await metrics.registry.metrics(),
      new RegExp(`^portico_certificate_expiry_timestamp_seconds{namespace="shop",owner="tenant"} ${seconds}$`, 'm'),
    );
  };
  const sites = ['soon', 'late'].map((name) => site(`shop/${name}`, `${name}.test`, name));
  await gateway.apply(soon, late, unused, sites);
  t.deepEqual(held(), ['shop/soon', 'shop/late']);
  await expiresWith(soon);

  await gateway.remove(sites[0]);
  t.deepEqual(held(), ['shop/late']);
  await expiresWith(late);
});
