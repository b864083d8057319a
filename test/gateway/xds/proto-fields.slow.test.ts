// The gateways of config/ ignore unknown fields, so a wrong number in hack/envoy-protos would pass there in silence.
// Here Envoy rejects them. It also dumps what it took by its own field names, which shows a number that is wrong but
// belongs to another field.
import { readdir, readFile } from 'node:fs/promises';
import test from 'ava';
import { redactedJson } from '../../../src/diagnostics/envoy-json.ts';
import { RESOURCE_TYPES } from '../../../src/envoy/resources.ts';
import { startBackend } from '../../harness/backend.ts';
import { eventually, LAYOUTS } from '../../harness/gateway.ts';
import { guarded } from '../../harness/guarded-gateway.ts';
import { configMap, domainMapping, externalName, namespace, route, service } from '../../harness/objects.ts';
import { clientSecret, startProvider } from '../../harness/provider.ts';
import { shaped } from '../../harness/shaped-traffic.ts';
import { site, startTlsGateway } from '../../harness/tls-gateway.ts';

const FEATURES = {
  'shared-hosts': '[{host: apps.example.com, tls: {secret: shared}, redirect-http: true}, plain.example.com]',
  'allow-external-names': 'true',
  'certs-secret-name': 'shared',
  'cluster-cert-secret': 'shared',
  'cipher-suites': 'ECDHE-ECDSA-AES128-GCM-SHA256',
  'enable-proxy-protocol': 'true',
  'trusted-hops-count': '1',
  'use-remote-address': 'true',
  'stream-idle-timeout': '5m',
  'disable-envoy-server-header': 'true',
  'extauthz-host': '127.0.0.1:1',
  'extauthz-failure-mode-allow': 'true',
  'extauthz-timeout': '500',
  'extauthz-max-request-body-bytes': '100',
  'extauthz-exempt-namespace-selector': 'open',
  'service-metrics': 'true',
  'tracing-sampling-rate': '0.5',
  'tracing-service-name': 'gateway',
};

/** Features that exclude one another are spread over these. */
const CHOICES = [
  { 'extauthz-pack-as-bytes': 'true', 'tracing-endpoint': 'http://127.0.0.1:1', 'access-log-format': 'json' },
  {
    'extauthz-protocol': 'https',
    'extauthz-ca-secret': 'shared',
    'extauthz-path-prefix': '/check',
    'extauthz-request-headers': 'cookie',
    'extauthz-upstream-headers': 'authorization, x-user-*',
    'extauthz-client-headers': 'set-cookie',
    'extauthz-hidden-cookies': 'session',
    'tracing-protocol': 'http/protobuf',
    'tracing-endpoint': 'https://localhost:1/v1/traces',
    'service-access-log-template': '%RESPONSE_CODE%\n',
    'https-redirects': 'proxy',
  },
];

const SHAPING = {
  cors: { allowOrigins: ['*.shop.example'] },
  rateLimit: { requests: 1, per: '1s' },
  responseHeaders: { set: { 'x-a': '1' }, remove: ['x-b'] },
  compress: true,
  grpcWeb: true,
  stickyRevision: true,
};

async function objectsOfEveryShape(t, gateway) {
  const backend = await startBackend(t, 'any');
  const withCa = async (id) => {
    const secret = await gateway.secret(id, 'apps.example.com');
    return { ...secret, data: { ...secret.data, 'ca.crt': btoa(gateway.ca) } };
  };
  return [
    configMap('config-network', { 'system-internal-tls': 'Enabled' }),
    await withCa('knative-serving/shared'),
    await withCa('knative-serving/routing-serving-certs'),
    await gateway.secret('shop/exact', 'exact.example.com'),
    await gateway.secret('shop/wild', '*.wild.example.com'),
    namespace('shop'),
    namespace('bank', { open: 'true' }),
    service('shop/grpc', backend, { name: 'http2' }),
    service('shop/sealed', backend, { name: 'https', port: 443 }),
    externalName('shop/outside', 'localhost'),
    route('shop/cart', { web: 50, grpc: 50 }, { tags: { canary: 'grpc' } }),
    route('shop/kept', 'web', { annotations: { 'portico.knative.dev/prefix': 'keep' } }),
    route('shop/sealed', 'sealed', { port: 443 }),
    route('shop/outside', 'outside'),
    route('bank/exempt', 'web'),
    shaped('shop/shaped', SHAPING, { web: 50, grpc: 50 }),
    clientSecret('oidc'),
    guarded('shop/guarded', { provider: 'corp', publicPaths: ['/healthz'] }),
    domainMapping('shop/cart.example.org', 'cart'),
    site('shop/exact', 'exact.example.com', 'exact', { httpOption: 'Redirected', prefix: '/api' }),
    site('shop/wild', '*.wild.example.com', 'wild'),
  ];
}

/** Every resource in Envoy's dump, by type URL and name. */
function resourcesIn(value, found = new Map()) {
  if (typeof value !== 'object' || value === null) return found;
  const name = value.name ?? value.cluster_name;
  if (value['@type'] && name) found.set(`${value['@type']} ${name}`, value);
  else for (const each of Object.values(value)) resourcesIn(each, found);
  return found;
}

/** Envoy hides the values of sensitive fields, but not their names. */
function redactedLike(dumped, sent) {
  if (dumped === '[redacted]') return dumped;
  if (Array.isArray(sent)) return sent.map((each, index) => redactedLike(dumped?.[index], each));
  if (typeof sent !== 'object' || sent === null) return sent;
  return Object.fromEntries(Object.entries(sent).map(([key, each]) => [key, redactedLike(dumped?.[key], each)]));
}

async function addedFields() {
  const files = (await readdir('hack/envoy-protos', { recursive: true })).filter((file) => file.endsWith('.proto'));
  const texts = await Promise.all(files.map((file) => readFile(`hack/envoy-protos/${file}`, 'utf8')));
  return [...texts.join('\n').matchAll(/\b([a-z]\w*) = \d+/g)].map(([, field]) => field);
}

for (const [layout, shards] of Object.entries(LAYOUTS)) {
  test.serial(`${layout}: Envoy reads every field that we send under the name that we gave it`, async (t) => {
    const gateway = await startTlsGateway(t, { base: { 'route-shards': shards }, drainSeconds: 0 });
    await gateway.apply(await objectsOfEveryShape(t, gateway));
    const provider = (await startProvider(t)).entry('corp', { 'client-secret': { secret: 'oidc' } });
    const sentFields = new Set();

    for (const choice of CHOICES) {
      await gateway.configure({ ...FEATURES, ...choice, 'identity-providers': JSON.stringify([provider]) });
      await eventually('sign-in to be possible', () => gateway.reconciler.config.signIn?.endpoints.length === 2);
      await gateway.settled();
      const { resources } = gateway.reconciler.translator;
      t.not(resources.names('filters').length, 0);
      const dumped = resourcesIn(JSON.parse(await gateway.admin('/config_dump?include_eds')));
      for (const type of RESOURCE_TYPES) {
        for (const name of resources.names(type)) {
          const sent = redactedJson(type, resources.get(type, name));
          const taken = dumped.get(`${sent['@type']} ${name}`);
          // Envoy dumps endpoints from its own state, with defaults filled in.
          if (type === 'endpoints') t.like(taken, sent, name);
          else t.deepEqual(taken, redactedLike(taken, sent), name);
          for (const [, field] of JSON.stringify(sent).matchAll(/"(\w+)":/g)) sentFields.add(field);
        }
      }
    }

    // Settings that are refused, by us or by Envoy, would leave their features out of the comparison.
    t.deepEqual(
      gateway.events.filter(({ reason }) => /Setting|Rejected/.test(reason)),
      [],
    );
    t.notRegex(gateway.logs.join(''), /refused/);
    const unsent = (await addedFields()).filter((field) => !sentFields.has(field));
    t.deepEqual(unsent, [], 'every field of hack/envoy-protos must be sent by this test');
  });
}
