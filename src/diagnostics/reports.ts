// What the debug routes answer. The CLI parses with these schemas, and the page shares their types.
// The CLI may be of another release than a replica, so a field may be added only as an optional one.
import { z } from 'zod';

const splitSchema = z.object({
  /** Absent while the Service or its port does not exist. */
  backend: z.string().optional(),
  percent: z.number(),
  /** Absent for a backend that the gateway finds by DNS. */
  endpoints: z.array(z.string()).optional(),
});

/** `shadow` is a KIngress of another class, whose status is another plugin's; `configured` has not been probed. */
const stateSchema = z.enum(['ready', 'pending', 'failed', 'shadow', 'configured']);

const policySchema = z.object({
  /** Where it is written, such as `ServicePolicy "shop/staff"` or `enforced-policies[0]`. */
  origin: z.string(),
  /** The `namespace/name` of a ServicePolicy. */
  id: z.string().optional(),
  /** Whether it is the operator's. */
  enforced: z.boolean(),
  clusterLocal: z.boolean(),
  /** For each field that it sets, what that does on this route. */
  demands: z.array(z.object({ field: z.string(), text: z.string() })),
});

const routeSchema = z.object({
  url: z.string(),
  host: z.string(),
  path: z.string(),
  headers: z.record(z.string(), z.string()),
  visibility: z.enum(['ExternalIP', 'ClusterLocal']),
  /** Set for an `ExternalIP` rule on a private host. */
  private: z.literal(true).optional(),
  mount: z.string().optional(),
  owner: z.string(),
  field: z.string(),
  /** The Service that the rule serves, as `namespace/name`. */
  service: z.string().optional(),
  /** The Dispatcher's rule from which this route was made, if any. */
  dispatcher: z.object({ owner: z.string(), field: z.string() }).optional(),
  state: stateSchema,
  splits: z.array(splitSchema),
  /** The policies that hold on the route, with the operator's first. */
  policies: z.array(policySchema).optional(),
  /** Why a policy cannot be enforced, so that the route answers 503. */
  closed: z.string().optional(),
  /** In which way the route serves outsiders whom nothing checks. A replica of 0.2.0 does not say. */
  exposure: z.enum(['none', 'open', 'declared-public', 'private-host', 'public-paths']).optional(),
  /** With `public-paths`, the paths that no policy guards. */
  publicPaths: z.array(z.string()).optional(),
});

export const routesSchema = z.object({ routes: z.array(routeSchema) });

const gatewaySchema = z.object({
  pod: z.string(),
  version: z.string(),
  connectedAt: z.string(),
  types: z.record(
    z.string(),
    z.object({
      state: z.enum(['in sync', 'pending', 'rejected']),
      rejected: z.record(z.string(), z.string()).optional(),
    }),
  ),
  /** For each type, a digest of the resource versions that the gateway has acknowledged. */
  digests: z.record(z.string(), z.string()),
});

const certificateSchema = z.object({
  secret: z.string(),
  dnsNames: z.array(z.string()),
  notAfter: z.string(),
  /** The hosts for which it is presented, and those of them that it does not name. */
  hosts: z.array(z.string()),
  uncovered: z.array(z.string()),
});

/** `message` is the whole text. `detail` is what is wrong and `fix` is what to do, each on its own. */
const problemSchema = z.object({
  reason: z.string(),
  message: z.string(),
  detail: z.string().optional(),
  fix: z.string().optional(),
});

/** Of several problems, `detail` and `fix` describe the first. */
const troubleSchema = problemSchema.extend({ kingress: z.string(), state: stateSchema });

/** The KIngresses whose condition MountsReady is not True for one cause. `message` is that of the first. */
const mountWaitSchema = problemSchema.extend({ kingresses: z.array(z.string()) });

const failingWatchSchema = z.object({ kind: z.string(), since: z.string(), error: z.string() });

const providerSchema = z.object({
  name: z.string(),
  issuer: z.string(),
  /** How many of its keys are known. */
  keys: z.number(),
  /** Whether the latest attempt to ask it failed. A notice then says why. */
  failing: z.boolean(),
  /** It has these only if browsers can sign in with it. */
  redirectUris: z.array(z.string()).optional(),
});

export const statusSchema = z.object({
  replica: z.string(),
  /** 0.2.0 does not report its release. */
  release: z.string().default('0.2.0'),
  leader: z.boolean(),
  /** The gateways that this replica configures. */
  gateways: z.array(gatewaySchema),
  /** All gateway pods that take traffic, whichever replica configures them. */
  readyGatewayPods: z.array(z.string()),
  kingresses: z.number(),
  routeShards: z.number(),
  notReady: z.array(troubleSchema),
  mountsNotReady: z.array(mountWaitSchema),
  notices: z.array(problemSchema),
  certificates: z.array(certificateSchema),
  identityProviders: z.array(providerSchema),
  clusterDomain: z.string(),
  failingWatches: z.array(failingWatchSchema).default([]),
  /** The replica that this one has fallen behind, and to which it leaves the gateways. */
  handedOverTo: z.string().optional(),
});

export const explanationSchema = z.object({
  url: z.string(),
  listener: z.string(),
  outcome: z.enum(['forward', 'redirect', 'no route', 'no certificate', 'bad request']),
  /** Whether the request reaches an application, after any redirects. */
  served: z.boolean(),
  summary: z.string(),
  certificate: z
    .object({ secret: z.string(), source: z.string(), dnsNames: z.array(z.string()), notAfter: z.string() })
    .optional(),
  route: routeSchema.optional(),
  /** For a redirect, the absolute URL that it leads to. The route and all that follows are then those of that URL. */
  location: z.string().optional(),
  application: z.object({ host: z.string(), path: z.string(), prefix: z.string().optional() }).optional(),
  authorization: z.string().optional(),
  /** The status with which a policy is certain to refuse the request. */
  refusal: z.number().optional(),
  /** What a policy would have to find true of the request, and what could not be checked here. */
  conditions: z.array(z.string()).optional(),
  /** Set if nothing but those conditions keeps the request from being served. */
  servedIfAdmitted: z.boolean().optional(),
  reasons: z.array(z.string()),
  nearest: routeSchema.optional(),
  /** Set if only the rule for `/` of a shared host takes the request. */
  missedMounts: z.literal(true).optional(),
  /** Set in `dev` if the URL names a port on which its listener is not. */
  wrongPort: z.literal(true).optional(),
});

export type SplitReport = z.infer<typeof splitSchema>;
export type State = z.infer<typeof stateSchema>;
export type PolicyReport = z.infer<typeof policySchema>;
export type RouteReport = z.infer<typeof routeSchema>;
export type GatewayReport = z.infer<typeof gatewaySchema>;
export type ProviderReport = z.infer<typeof providerSchema>;
export type CertificateReport = z.infer<typeof certificateSchema>;
export type Trouble = z.infer<typeof troubleSchema>;
export type ProblemReport = z.infer<typeof problemSchema>;
export type MountWait = z.infer<typeof mountWaitSchema>;
export type FailingWatch = z.infer<typeof failingWatchSchema>;
export type StatusReport = z.infer<typeof statusSchema>;
export type Explanation = z.infer<typeof explanationSchema>;

// What /debug/traffic answers, and `top -o json` prints.

const serviceTrafficSchema = z.object({
  /** Both are empty for the requests that matched no rule. */
  namespace: z.string(),
  service: z.string(),
  requestsPerSecond: z.number(),
  /** Answers with a status of 4xx. */
  clientErrorsPerSecond: z.number(),
  /** Those of them with 429, if there are any. */
  rateLimitedPerSecond: z.number().optional(),
  /** Answers with a status of 5xx. */
  serverErrorsPerSecond: z.number(),
  /** These are estimated from the histogram's buckets. They are absent where it has no request in the window. */
  latencyMs: z.object({ p50: z.number(), p95: z.number(), p99: z.number() }).optional(),
});
export type ServiceTraffic = z.infer<typeof serviceTrafficSchema>;

export const trafficSchema = z.object({
  /** Rates need two readings, so the state is `measuring` for the first seconds in which somebody asks. */
  state: z.enum(['off', 'measuring', 'measured']),
  /** The time between the two readings. */
  seconds: z.number(),
  /** The pods whose requests are included. */
  gateways: z.array(z.string()),
  /** The ready pods whose requests are not included. */
  missing: z.array(z.object({ pod: z.string(), reason: z.string() })),
  /** The busiest comes first. A Service without requests in the window is left out. */
  services: z.array(serviceTrafficSchema),
});
export type TrafficReport = z.infer<typeof trafficSchema>;
