// Sends the same traffic straight to an application and through the gateway, and compares what both ends see. The only
// differences allowed are those that docs/requests.md lists. SEED and RUNS choose other and more cases.
import assert from 'node:assert/strict';
import { readFile } from 'node:fs/promises';
import { isDeepStrictEqual } from 'node:util';
import test from 'ava';
import fc from 'fast-check';
import { exchange, startApplication } from '../../harness/exchanges.ts';
import { LAYOUTS, startGateway } from '../../harness/gateway.ts';
import { route, service } from '../../harness/objects.ts';
import { SINGLE_TRAITS, TRAITS, trafficOf } from '../../harness/ordinary-traffic.ts';

const RUNS = { seed: Number(process.env.SEED ?? 20261225), numRuns: Number(process.env.RUNS ?? 40) };

const header = (field, pattern) => new RegExp(`^header (${pattern})$`).test(field);
const NORMAL_PATHS = { '/%41%7e': '/A~', '/a/../b/./c': '/b/c', '/a\\b': '/a/b', '/{a}|^': '/%7Ba%7D%7C%5E' };
const isRaw = (target) => /[\x80-\xff]/.test(target);

/**
 * The rows of the docs' table. Each says whether it explains that a `field` which `side` saw as `was` on the direct
 * way is `now` something else. `prefix` is the mount's, if the request went to one.
 */
const ON_PURPOSE = {
  'Normal paths': ({ field, was, now }) => {
    const normal = (path) => NORMAL_PATHS[path] ?? path.replace(/[\x80-\xff]/g, escape);
    return field === 'target' && now === was.replace(/^[^?]*/, normal);
  },
  'Refused targets': ({ field, now, request, protocol }) =>
    field === 'refusal' &&
    now === 400 &&
    (request.target.startsWith('/%00') || (protocol === 'HTTP/1.1' && isRaw(request.target))),
  'Added to a request': ({ side, field, was, prefix }) =>
    side === 'application' &&
    was === undefined &&
    (header(field, 'x-forwarded-proto|x-request-id|knative-serving-(namespace|revision)') ||
      (prefix && header(field, 'x-forwarded-(host|prefix)|x-envoy-original-path'))),
  'Dropped from a request': ({ side, field, was, now, prefix }) =>
    side === 'application' &&
    now === undefined &&
    (header(field, 'x-envoy-.*|x_forwarded_for') ||
      (prefix && header(field, 'forwarded')) ||
      (header(field, 'referer') && was[0].includes('#'))),
  'Added to a response': ({ side, field, was }) =>
    side === 'client' &&
    (header(field, 'server') || (was === undefined && header(field, 'date|x-envoy-upstream-service-time'))),
  'URLs and cookie paths': ({ side, field, was, now, prefix }) =>
    side === 'client' &&
    prefix &&
    header(field, 'location|set-cookie') &&
    isDeepStrictEqual(
      now,
      was.map((value) => value.replace(/(?<=^|Path=)\//, `${prefix}/`)),
    ),
  'Connection and framing': ({ field, was, now }) =>
    header(field, 'connection|keep-alive|transfer-encoding') ||
    (header(field, 'content-length') && was === undefined && now[0] === '0'),
  'Repeated headers': ({ field, was, now }) =>
    header(field, 'accept|cache-control|vary|via|cookie') &&
    isDeepStrictEqual(now, [was?.join(header(field, 'cookie') ? '; ' : ',')]),
  'Case of names': ({ field, now }) => field === 'spelling' && now.length === 0,
  'Reason phrases': ({ field }) => field === 'reason',
  'Interim responses': ({ field, was, now }) => field === 'hints' && isDeepStrictEqual(now, was.slice(0, 1)),
};

function differences(direct, through) {
  if (!through.application) return [{ side: 'client', field: 'refusal', now: through.client.status }];
  return ['application', 'client'].flatMap((side) =>
    Object.keys({ ...direct[side], ...through[side] })
      .map((field) => ({ side, field, was: direct[side][field], now: through[side][field] }))
      .filter(({ was, now }) => !isDeepStrictEqual(was, now)),
  );
}

const anyCase = fc.record(
  Object.fromEntries(Object.entries(TRAITS).map(([trait, values]) => [trait, fc.nat(values.length - 1)])),
);

for (const [layout, shards] of Object.entries(LAYOUTS)) {
  test(`${layout}: both ends see what they would without the gateway, but for the listed differences`, async (t) => {
    const applications = { one: await startApplication(t, 'HTTP/1.1'), two: await startApplication(t, 'HTTP/2') };
    const objects = [
      service('shop/one', applications.one),
      service('shop/two', applications.two, { name: 'http2' }),
      route('shop/one', 'one'),
      route('shop/two', 'two'),
    ];
    const base = { 'shared-hosts': 'apps.example.com', 'route-shards': shards };
    const gateway = await startGateway(t, { base, objects });
    const needed = new Set();

    async function compare(name, application, choices) {
      const { request, reply } = trafficOf(choices, application.protocol);
      // Node's HTTP/1.1 server refuses such a target itself.
      if (application.protocol === 'HTTP/1.1' && isRaw(request.target)) return;
      const ownHost = `${name}.shop.example.com`;
      const direct = await exchange(application, { ...application, host: ownHost }, request, reply);
      assert.equal(direct.client.status, reply.status, 'the case works without the gateway');

      for (const protocol of ['HTTP/1.1', 'HTTP/2']) {
        for (const prefix of ['', `/shop/${name}`]) {
          const host = prefix ? 'apps.example.com' : ownHost;
          const sent = { ...request, target: prefix + request.target };
          const through = await exchange(application, { protocol, port: gateway.ports.http, host }, sent, reply);
          const expected = { ...direct, application: { ...direct.application, host } };
          for (const difference of differences(expected, through)) {
            const row = Object.keys(ON_PURPOSE).find((each) =>
              ON_PURPOSE[each]({ ...difference, request, protocol, prefix }),
            );
            if (!row)
              assert.fail(
                `${protocol} to ${host}${prefix} (${application.protocol}): ${JSON.stringify(difference).slice(0, 500)}`,
              );
            needed.add(row);
          }
        }
      }
    }

    const same = fc.asyncProperty(anyCase, async (choices) => {
      await Promise.all(Object.entries(applications).map(([name, each]) => compare(name, each, choices)));
    });
    await fc.assert(same, {
      ...RUNS,
      numRuns: SINGLE_TRAITS.length + RUNS.numRuns,
      examples: SINGLE_TRAITS.map((choices) => [choices]),
      includeErrorInReport: true,
    });
    t.deepEqual([...needed].sort(), Object.keys(ON_PURPOSE).sort());
  });
}

test('the docs list exactly the differences that are allowed', async (t) => {
  const [, table] = /## Differences that remain\n(.*?)\n## /s.exec(await readFile('docs/requests.md', 'utf8'));
  const rows = [...table.matchAll(/^\| \*\*(.*?)\*\*/gm)].map(([, title]) => title);
  t.deepEqual(rows, Object.keys(ON_PURPOSE));
});
