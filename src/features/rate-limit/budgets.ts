// Where a gateway keeps the budgets of rate limits.
//
// Envoy has no good place for them on a request's own way. A bucket on a route is refilled whenever its table changes.
// A bucket in a filter exists once for each listener and each certificate, even if the filter came by ECDS. So they
// live in a listener of their own, whose bytes never change and which only the gateway itself calls.
//
// That listener knows no policy. All its buckets hold the same number of tokens, and there is one kind of bucket for
// each of a few periods. A call names the kind, the key of a budget, and the cost in tokens that gives the wanted rate.
import { hash } from 'node:crypto';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { durationFromMs } from '@bufbuild/protobuf/wkt';
import { socketCluster } from '../../envoy/cluster.ts';
import type { GatewayConfig } from '../../envoy/config.ts';
import { connectionManager, pathPrefix, type Route, router } from '../../envoy/http.ts';
import { encode, type TypedResource } from '../../envoy/resources.ts';
import { plugin } from '../../envoy/wire.ts';
import { Listener_DrainType, ListenerSchema } from '../../generated/envoy/config/listener/v3/listener_pb.js';
import { XRateLimitHeadersRFCVersion } from '../../generated/envoy/extensions/common/ratelimit/v3/ratelimit_pb.js';
import { LocalRateLimitSchema } from '../../generated/envoy/extensions/filters/http/local_ratelimit/v3/local_rate_limit_pb.js';
import type { RateLimit } from './rate-limit.ts';

/** The name of the listener, and of the cluster that leads to it. */
export const BUDGETS = 'budgets';
export const BUDGET_HEADERS = { kind: 'budget-kind', key: 'budget-key', cost: 'budget-cost' } as const;

/** A bucket fills in one of these times. Each costs memory, and none is more than 1.5 times the one before. */
const STEPS = [1, 1.5, 2, 3, 4, 5, 7, 10, 15, 20, 30, 45];
const PERIODS_MS = [
  ...STEPS.map((seconds) => seconds * 1000),
  ...STEPS.map((minutes) => minutes * 60_000),
  ...[1, 1.5, 2, 3, 4, 6, 8, 12, 18, 24].map((hours) => hours * 3_600_000),
];

/** This is the highest cost that Envoy accepts. */
const TOKENS = 1_000_000_000;
/** Envoy counts tokens in floating point, and its rounding must not cost a budget its last request. */
const SPARE_TOKENS = 100;

/**
 * Each kind of bucket keeps this many budgets, and forgets the one that has been unused for longest. Clients and
 * Services have different kinds, so no number of clients can push out a Service's budget.
 */
const BUDGETS_OF_A_KIND = { service: 100_000, client: 10_000 } as const;

/** What one request under this limit is charged, and to which kind of bucket. */
export function chargeFor({ requests, periodMs, by }: RateLimit) {
  const bucketPeriodMs = Math.min(...PERIODS_MS.filter((each) => each >= periodMs));
  // A bucket with a longer period must hold more requests to give the wanted rate. But it must not admit a whole
  // request more at once than the limit does, so beyond that the rate gives way.
  const capacity = Math.min((requests * bucketPeriodMs) / periodMs, requests + 0.9);
  return {
    kind: kindOf(by, bucketPeriodMs),
    cost: Math.floor(TOKENS / capacity),
    tokensPerSecond: TOKENS / (bucketPeriodMs / 1000),
  };
}

function kindOf(by: RateLimit['by'], periodMs: number): string {
  return `${by}/${periodMs / 1000}`;
}

/** No network reaches a Unix socket. The gateway's own address and port keep it apart from another gateway's. */
function socketPath({ addresses, ports }: GatewayConfig): string {
  const name = `portico-${BUDGETS}-${hash('sha256', `${addresses} ${ports.http}`).slice(0, 8)}`;
  // Linux's abstract sockets need no file. A gateway runs on another system only under `dev`, beside this process.
  return process.platform === 'linux' ? `@${name}` : join(tmpdir(), name);
}

export function budgetResources(config: GatewayConfig): TypedResource[] {
  const path = socketPath(config);
  return [
    ['clusters', BUDGETS, socketCluster(BUDGETS, path)],
    ['listeners', BUDGETS, budgetsListener(path)],
  ];
}

/** The listener answers 204 if the budget covers the cost, and otherwise 429 with the tokens that remain. */
function budgetsListener(path: string): Uint8Array {
  const covered: Route = { match: pathPrefix('/'), action: { case: 'directResponse', value: { status: 204 } } };
  const manager = connectionManager({
    statPrefix: BUDGETS,
    generateRequestId: false,
    routeSpecifier: {
      case: 'routeConfig',
      value: { virtualHosts: [{ name: BUDGETS, domains: ['*'], routes: [covered] }] },
    },
    httpFilters: [bucketsBy('service'), bucketsBy('client'), router()],
  });
  return encode(ListenerSchema, {
    name: BUDGETS,
    address: { address: { case: 'pipe', value: { path } } },
    filterChains: [{ filters: [manager] }],
    // A request that the gateway has accepted must be able to finish, also while the pod is stopping or overloaded.
    drainType: Listener_DrainType.MODIFY_ONLY,
    ignoreGlobalConnLimit: true,
    bypassOverloadManager: true,
  });
}

const ALWAYS = { defaultValue: { numerator: 100 } };

function bucketsBy(by: RateLimit['by']) {
  const fromHeader = (descriptorKey: 'kind' | 'key') => {
    const value = { headerName: BUDGET_HEADERS[descriptorKey], descriptorKey };
    return { actionSpecifier: { case: 'requestHeaders', value } } as const;
  };
  return plugin(`portico.budgets_by_${by}`, LocalRateLimitSchema, {
    statPrefix: `${BUDGETS}_by_${by}`,
    filterEnabled: ALWAYS,
    filterEnforced: ALWAYS,
    enableXRatelimitHeaders: XRateLimitHeadersRFCVersion.DRAFT_VERSION_03,
    maxDynamicDescriptors: BUDGETS_OF_A_KIND[by],
    rateLimits: [
      { actions: [fromHeader('kind'), fromHeader('key')], hitsAddend: { format: `%REQ(${BUDGET_HEADERS.cost})%` } },
    ],
    descriptors: PERIODS_MS.map((periodMs) => ({
      // An entry without a value gives each value a bucket of its own.
      entries: [{ key: 'kind', value: kindOf(by, periodMs) }, { key: 'key' }],
      tokenBucket: { maxTokens: TOKENS + SPARE_TOKENS, tokensPerFill: TOKENS, fillInterval: durationFromMs(periodMs) },
    })),
  });
}
