// Tenants whose objects are as large as their limits allow, or a multiple of that.
import fc from 'fast-check';
import { dispatcher, dispatcherMapping, dispatcherService } from './dispatchers.ts';
import { kingress, namespace, path, route, rule, service, servicePolicy, withPolicy } from './objects.ts';

export const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));
const padded = (text, length, filler = 'x') => `${text}-`.padEnd(length, filler);

/** The value of the claim `groups` that the largest `allow` of this name admits. */
export const admitted = (name) => padded(`${name}-15-63`, 256);

/** With `all`, an entry holds eight times as much. The last entry is a plain one, so that one claim can pass it. */
export function largestAllow(name, { all = false, scale = 1 } = {}) {
  const condition = (label) => ({ claim: 'groups', values: times(64, (index) => padded(`${label}-${index}`, 256)) });
  return times(16 * scale, (entry) =>
    all && entry < 15
      ? { all: times(8, (each) => condition(`${name}-${entry}-${each}`)) }
      : condition(`${name}-${entry}`),
  );
}

/** Every field, with every list and text at its limit. It admits loopback, and `admitted(name)` of the provider `corp`. */
export function largestPolicy(name, { all = false, clusterLocal = true, scale = 1 } = {}) {
  const names = (prefix, count) => times(count * scale, (index) => padded(`${prefix}${index}`, 128));
  const domain = times(3, () => 'd'.repeat(63)).join('.');
  return {
    authentication: {
      provider: 'corp',
      audiences: times(16 * scale, (index) => (index === 0 ? 'portico' : padded(index, 256))),
      allow: largestAllow(name, { all, scale }),
      publicPaths: times(32 * scale, (index) => padded(`/${index}`, 256)),
    },
    sourceRanges: times(256 * scale, (index) => (index === 0 ? '127.0.0.0/8' : `2001:db8:${index.toString(16)}::/48`)),
    rateLimit: { requests: 1_000_000 * scale, per: '1s', by: 'client' },
    cors: {
      allowOrigins: times(64 * scale, (index) => `https://*.${padded(index, 56)}.${domain}`),
      allowMethods: names('m', 64),
      allowHeaders: names('a', 64),
      exposeHeaders: names('e', 64),
      allowCredentials: true,
      maxAge: '24h',
    },
    responseHeaders: {
      set: Object.fromEntries(names('s', 32).map((header) => [header, '%'.repeat(512)])),
      remove: names('r', 32),
    },
    compress: true,
    grpcWeb: true,
    stickyRevision: true,
    clusterLocal,
  };
}

/** A Dispatcher whose rules all lead to one Service, and a domain for it. */
export function fanOut(id, target, count, { long = false, ...options } = {}) {
  const [space, name] = id.split('/');
  const rules = times(count, (index) => ({
    path: long ? padded(`/p${index}`, 1024) : `/p${index}`,
    service: target,
    stripPrefix: true,
    ...(long && { headers: Object.fromEntries(times(16, (each) => [`h${each}`, 'v'.repeat(1024)])) }),
  }));
  return [
    dispatcher(id, rules),
    dispatcherService(id),
    dispatcherMapping(`${space}/${name}.${space}.test`, name, options),
  ];
}

const REDIRECTED = { httpOption: 'Redirected' };
export const evenSplit = (count) => Object.fromEntries(times(count, (index) => [`rev${index}`, 100 / count]));

/** Each shape takes an id and the options of `route`, and is at the limit of what it multiplies, times `scale`. */
export const SHAPES = {
  splits: (id, options, scale = 1) => {
    const splits = times(1000 * scale, (index) => ({
      serviceName: 'plain',
      servicePort: 80,
      percent: index < 100 ? 1 : 0,
    }));
    return kingress(id, rule(`${id.replace('/', '-')}.test`, { splits }), options);
  },
  tags: (id, options, scale = 1) => {
    const tags = Object.fromEntries(times(300 * scale, (index) => [`t${index}`, `rev${index % 100}`]));
    return route(id, evenSplit(10), { ...options, ...REDIRECTED, tags });
  },
  pairs: (id, options, scale = 1) => {
    const hosts = times(100 * scale, (index) => `h${index}.${id.replace('/', '-')}.test`);
    const paths = times(100, (index) => path('plain', { path: padded(`/p${index}`, 64) }));
    return kingress(id, rule(hosts, paths), { ...options, ...REDIRECTED });
  },
  hosts: (id, options, scale = 1) => {
    const own = (index) => rule(`h${index}.${id.replace('/', '-')}.test`, path('plain'));
    return kingress(id, times(2000 * scale, own), { ...options, ...REDIRECTED });
  },
  headers: (id, options, scale = 1) => {
    const appendHeaders = Object.fromEntries(times(64 * scale, (index) => [`h${index}`, '%'.repeat(7990)]));
    const own = (index) => rule(`h${index}.${id.replace('/', '-')}.test`, path('plain', { appendHeaders }));
    return kingress(id, times(2, own), options);
  },
  dispatcher: (id, options, scale = 1) => [
    route(id, evenSplit(10), options),
    ...fanOut(`${id}-site`, id.split('/')[1], 64 * scale, REDIRECTED),
  ],
  'long dispatcher': (id, options, scale = 1) => [
    route(id, evenSplit(10), options),
    ...fanOut(`${id}-site`, id.split('/')[1], 64 * scale, { long: true }),
  ],
  'dispatcher of tags': (id, options, scale = 1) => [
    SHAPES.tags(id, options),
    ...fanOut(`${id}-site`, id.split('/')[1], 64 * scale, REDIRECTED),
  ],
};

/** A namespace with a hundred revisions, the largest policies, and the Service `first`, which is served. */
export function tenant(name, backend) {
  return [
    namespace(name),
    ...times(100, (index) => service(`${name}/rev${index}`, backend)).flat(),
    ...['main', 'plain'].flatMap((each) => service(`${name}/${each}`, backend)),
    servicePolicy(`${name}/large`, largestPolicy(name, { clusterLocal: false })),
    servicePolicy(`${name}/largest`, largestPolicy(name, { all: true })),
    route(`${name}/first`, 'main', { labels: withPolicy('large') }),
  ];
}

/** Every shape under each policy and under none, in an order that the seed decides. */
export function everyShape(name, seed) {
  const all = Object.values(SHAPES).flatMap((shape) =>
    [undefined, 'large', 'largest'].map((policy) => ({ shape, policy })),
  );
  const [shuffled] = fc.sample(fc.shuffledSubarray(all, { minLength: all.length }), { seed, numRuns: 1 });
  return shuffled.flatMap(({ shape, policy }, index) =>
    shape(`${name}/s${String(index).padStart(2, '0')}`, { labels: policy ? withPolicy(policy) : {} }),
  );
}
