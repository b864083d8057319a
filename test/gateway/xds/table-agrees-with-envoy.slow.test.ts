import assert from 'node:assert/strict';
import test from 'ava';
import fc from 'fast-check';
import { admissionTo } from '../../../src/diagnostics/explain/explain.ts';
import { hasPrivateHosts } from '../../../src/model/privacy.ts';
import { splitsOf } from '../../../src/model/rule.ts';
import { lookup } from '../../../src/table/lookup.ts';
import {
  BACKENDS,
  clientAddresses,
  enforcedPolicies,
  labelled,
  mostPolicies,
  objects,
  requests,
  requestsToSites,
  requiredPolicies,
  routingSettings,
  sites,
} from '../../harness/arbitraries.ts';
import { send } from '../../harness/client.ts';
import { eventually, LAYOUTS, startGateway, testServices } from '../../harness/gateway.ts';
import { namespace } from '../../harness/objects.ts';
import { startProvider } from '../../harness/provider.ts';

const RUNS = { seed: Number(process.env.SEED ?? 20261225), numRuns: Number(process.env.RUNS ?? 40) };

function expectation(request, answer, seen, settings) {
  if (answer.outcome === 'redirect') return { status: answer.status, location: answer.location };
  if (answer.outcome !== 'forward') return { status: answer.outcome === 'no route' ? 404 : 400 };
  const { refusal } = admissionTo(answer.rule, { ...request, path: answer.target }, settings);
  if (refusal) return { status: refusal.status };
  const backends = splitsOf(answer.rule).map(({ backend }) => backend?.target.service);
  const backend = backends.includes(seen.backend) ? seen.backend : backends[0];
  return backend ? { status: 200, backend, url: answer.target, hash: answer.rule.probeHash } : { status: 503 };
}

for (const [layout, shards] of Object.entries(LAYOUTS)) {
  test.serial(`${layout}: Envoy does with a request what the routing table says`, async (t) => {
    const standing = [...(await testServices(t, BACKENDS)), namespace('red', { open: 'yes' })];
    const gateway = await startGateway(t, { base: { 'route-shards': shards }, objects: standing });
    const outcomes = new Set();

    const compare = async (request) => {
      const headers = { ...request.headers, 'k-network-hash': 'override' };
      const {
        status,
        headers: { location },
        json,
      } = await send(gateway[request.listener], `http://${request.host}${request.target}`, {
        headers,
        localAddress: request.from,
      });
      const all = {
        status,
        location,
        backend: json?.backend,
        url: json?.url,
        hash: json?.headers?.['k-network-hash'],
      };
      const seen = JSON.parse(JSON.stringify(all));
      const answer = lookup(gateway.reconciler.table, request);
      outcomes.add(`${status}${answer.rule?.mount ? ' mounted' : ''}${answer.rule?.dispatched ? ' dispatched' : ''}`);
      if (answer.rule?.service.policies) outcomes.add(`${status} ${request.listener} under a policy`);
      if (answer.rule?.service.policies?.some(({ authentication }) => authentication)) {
        outcomes.add(`${status} ${request.headers.authorization ? 'with' : 'without'} a token`);
      }
      if (answer.rule?.service.closed) outcomes.add(`${status} closed`);
      const expected = expectation(request, answer, seen, gateway.reconciler.inputs.settings);
      assert.deepEqual(seen, expected, `${JSON.stringify(request)} got ${JSON.stringify(seen)}`);
      return true;
    };
    const agrees = async (settings, manifests, sent) => {
      await Promise.all([gateway.configure(settings), gateway.apply(manifests)]);
      try {
        // While there are private listeners, they get every second request that comes from outside the cluster.
        const isDiverted = (request, index) => request.listener === 'external' && index % 2 === 1;
        const divert = (request, index) => (isDiverted(request, index) ? { ...request, listener: 'private' } : request);
        for (const request of hasPrivateHosts(gateway.reconciler.inputs.settings) ? sent.map(divert) : sent) {
          // Under `precedence`, a mount changes hands some time later, when its next holder has turned Ready.
          if (settings['shared-hosts']?.includes('precedence')) await eventually('agreement', () => compare(request));
          else await compare(request);
        }
      } finally {
        await gateway.remove(manifests);
      }
    };
    const check = (manifests, sent, numRuns, settings = routingSettings) => {
      const cases = [settings, manifests, fc.array(sent, { minLength: 30, maxLength: 30 })];
      const options = { ...RUNS, numRuns, endOnFailure: true, includeErrorInReport: true };
      return fc.assert(fc.asyncProperty(...cases, agrees), options);
    };

    await check(fc.array(objects, { minLength: 3, maxLength: 10 }), requests, RUNS.numRuns);
    for (const outcome of ['200', '200 mounted', '301', '307 mounted', '308 mounted', '404'])
      t.true(outcomes.has(outcome), outcome);

    const amongOthers = fc.tuple(fc.array(objects, { maxLength: 3 }), sites).map(([others, site]) => [...others, site]);
    await check(amongOthers, requestsToSites, Math.ceil(RUNS.numRuns / 2));
    for (const outcome of ['200', '200 mounted', '301', '307 mounted', '308 mounted', '503'])
      t.true(outcomes.has(`${outcome} dispatched`), `${outcome} dispatched`);

    const everything = fc.tuple(
      fc.array(objects, { minLength: 3, maxLength: 8 }),
      fc.option(sites, { nil: [], freq: 2 }),
    );
    const underPolicies = fc.tuple(labelled(everything.map((all) => all.flat(2))), mostPolicies);
    const provider = await startProvider(t);
    const providers = { 'identity-providers': JSON.stringify([provider.entry('corp')]) };
    await gateway.configure(providers);
    await eventually('the provider to be known', () => gateway.reconciler.config.providers.length === 1);
    const credentials = fc.constantFrom({}, await provider.bearer());
    const fromSomewhere = fc
      .tuple(fc.oneof({ weight: 2, arbitrary: requests }, requestsToSites), clientAddresses, credentials)
      .map(([request, from, token]) => ({ ...request, from, headers: { ...request.headers, ...token } }));
    const enforcing = fc
      .tuple(routingSettings, enforcedPolicies, requiredPolicies)
      .map(([data, enforced, required]) => ({
        ...data,
        ...providers,
        'enforced-policies': enforced,
        'require-policy': required,
      }));
    await check(underPolicies, fromSomewhere, RUNS.numRuns, enforcing);
    for (const outcome of ['200 external', '401 external', '403 external', '200 local', '403 local']) {
      t.true(outcomes.has(`${outcome} under a policy`), outcome);
    }
    for (const outcome of ['403 mounted', '403 dispatched', '503 closed', '200 with a token', '200 without a token']) {
      t.true(outcomes.has(outcome), outcome);
    }
  });
}
