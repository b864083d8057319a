// The store of budgets in a real Envoy with several workers. A script charges it in a loop and gives it the time, as
// requests could not overfill it, or wait for a day, within a test.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import test from 'ava';
import { residentMiB } from '../../../hack/bench/usage.ts';
import { findEnvoy } from '../../../src/cli/dev/envoy.ts';
import { redactedJson } from '../../../src/diagnostics/envoy-json.ts';
import { connectionManager, router } from '../../../src/envoy/http.ts';
import { luaFilter } from '../../../src/envoy/lua/builder.ts';
import { encode, resourceOf } from '../../../src/envoy/resources.ts';
import { asPlugin, socketAddress } from '../../../src/envoy/wire.ts';
import { BUDGETS } from '../../../src/features/rate-limit/rate-limit.ts';
import { ListenerSchema } from '../../../src/generated/envoy/config/listener/v3/listener_pb.js';
import { send } from '../../harness/client.ts';
import { reservePorts } from '../../harness/ports.ts';
import { eventually } from '../../harness/wait.ts';

const SCRIPT = `
local budgets = require("budgets")
local worker = tostring({})
return { onRequest = function(handle)
  local function get(name) return handle:headers():get(name) end
  local admitted, wait = 0, nil
  for client = 1, tonumber(get("clients")) do
    local budget = { key = get("key") .. client, namespace = get("key"):match("^[^/]*"), of_client = get("by") == "client",
      requests = tonumber(get("requests")), interval = 1000 * get("interval") }
    for _ = 1, tonumber(get("times")) do
      wait = budgets.charge(budget, 1000 * get("now"))
      if not wait then admitted = admitted + 1 end
    end
  end
  handle:respond({ [":status"] = "200", admitted = tostring(admitted), wait = tostring(wait), worker = worker }, "")
end }`;

const DAY_MS = 86_400_000;
const NOW = Date.now();
let envoy;
let listener;

test.before(async () => {
  const [port] = await reservePorts();
  const manager = connectionManager({
    statPrefix: 'test',
    routeSpecifier: { case: 'routeConfig', value: {} },
    httpFilters: [asPlugin(luaFilter('test', { name: 'test', source: SCRIPT, requires: [BUDGETS] })), router()],
  });
  const fields = { address: socketAddress('127.0.0.1', port), filterChains: [{ filters: [manager] }] };
  const { '@type': _, ...json } = redactedJson('listeners', resourceOf('test', encode(ListenerSchema, fields)));
  const config = JSON.stringify({ static_resources: { listeners: [json] } });
  const args = ['--config-yaml', config, '--concurrency', '4', '--disable-hot-restart', '--log-level', 'error'];
  envoy = spawn(await findEnvoy(), args, { stdio: 'inherit' });
  listener = { address: '127.0.0.1', http: port };
  await eventually('Envoy to answer', () => charge('start/'));
});
test.after.always(() => envoy?.kill() && once(envoy, 'close'));

/** Charges each of `clients` budgets `times` times. A key begins with its namespace. Times are in milliseconds. */
async function charge(key, more = {}) {
  const defaults = { by: 'client', requests: 1, interval: DAY_MS, clients: 1, times: 1, now: NOW };
  const { headers } = await send(listener, 'http://budgets/', { headers: { key, ...defaults, ...more } });
  return { admitted: Number(headers.admitted), waitMs: headers.wait / 1000, worker: headers.worker };
}

test.serial('workers that charge one budget at the same time admit exactly its requests', async (t) => {
  const limit = { requests: 1_000_000, interval: 0.001, times: 50_000 };
  const answers = await Promise.all(Array.from({ length: 24 }, () => charge('shop/rush', limit)));
  t.true(new Set(answers.map(({ worker }) => worker)).size > 1);
  t.is(
    answers.reduce((sum, { admitted }) => sum + admitted, 0),
    limit.requests,
  );
});

test.serial('any limit admits its requests at once, refills evenly, and saves up no more', async (t) => {
  for (const requests of [1, 2, 3, 10, 999]) {
    for (const interval of [1, 1001, DAY_MS]) {
      const period = requests * interval;
      const after = (ms) => charge(`shop/${requests}-${period}`, { requests, interval, times: 2000, now: NOW + ms });
      const { admitted, waitMs } = await after(0);
      t.is(admitted, requests);
      t.is(waitMs, interval);
      t.is((await after(period / 2)).admitted, Math.floor(requests / 2), `${requests} in ${period} ms`);
      t.is((await after(5 * period)).admitted, requests);
    }
  }
});

test.serial('a clock that is set back neither refills a budget nor locks it', async (t) => {
  const at = async (now) => (await charge('shop/clock', { interval: 60_000, now })).admitted;
  t.deepEqual([await at(NOW), await at(NOW - DAY_MS), await at(NOW - DAY_MS + 61_000)], [1, 0, 1]);
});

test.serial("no number of clients refills another namespace's budgets or a Service's, or takes memory", async (t) => {
  const spent = [
    ['bank/till', { clients: 5000, interval: 1000 }],
    ['flooded/all', { clients: 5000, by: 'service' }],
  ];
  for (const [key, limit] of spent) t.is((await charge(key, limit)).admitted, 5000);
  const before = residentMiB(envoy.pid);

  const flood = { clients: 600_000 };
  t.is((await charge('flooded/each', flood)).admitted, flood.clients);
  for (const [key, limit] of spent) t.is((await charge(key, limit)).admitted, 0, key);
  t.is((await charge('late/each', { clients: 5000, times: 2 })).admitted, 5000);
  t.is((await charge('late/each', { clients: 5000 })).admitted, 0);
  t.true(residentMiB(envoy.pid) - before < 20);
  // The flood did overfill the store, at its own namespace's cost.
  t.true((await charge('flooded/each', flood)).admitted > 0);
});
