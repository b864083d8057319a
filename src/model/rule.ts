// The vocabulary of the routing table. Everything here is plain data, and prints as JSON.
import type { Labels } from '../api/manifest.ts';
import type { Protection } from './policy.ts';

/** Lower-case names with their values, sorted by name. */
export type Headers = readonly (readonly [name: string, value: string])[];

/** `ClusterLocal` rules are served to pods only, and `ExternalIP` rules to everybody. */
export type Visibility = 'ExternalIP' | 'ClusterLocal';

export interface Match {
  readonly visibility: Visibility;
  /** A `prefix` is literal, so `/api` also matches `/apis`. As a `segment`, it matches `/api` and what lies below it. */
  readonly pathType: 'prefix' | 'segment' | 'exact';
  /** Its percent-escapes are in upper case, and match a request's in either. */
  readonly path: string;
  /** A request must have all of these, with exactly these values. */
  readonly headers: Headers;
  /** Whether only a browser's navigation matches. */
  readonly navigation?: true;
  /** Whether a public rule is kept from the cluster-local listener, where its host means another Service. */
  readonly notForPods?: true;
}

export interface Backend {
  /** The name determines every other field, so that one name never means two things to a gateway. */
  readonly name: string;
  readonly namespace: string;
  readonly target:
    | { readonly service: string; readonly portName: string }
    | { readonly hostname: string; readonly port: number };
  readonly http2: boolean;
  readonly tls: boolean;
}

export interface Split {
  /** The backend is undefined while it is missing. That share of the requests gets 503. */
  readonly backend: Backend | undefined;
  readonly weight: number;
  readonly appendHeaders: Headers;
}

export interface Forward {
  readonly type: 'forward';
  readonly splits: readonly Split[];
  readonly rewriteHost: string | undefined;
}

/** Answers 308, with the same host and query. */
export interface Redirect {
  readonly type: 'redirect';
  readonly path: string;
}

/** Answers 503. A rule that cannot be served has this action, so that it keeps its key. */
export interface Unavailable {
  readonly type: 'unavailable';
  /** What pods get from a public rule that is closed to outsiders alone. */
  readonly forPods?: Forward;
}

export type Action = Forward | Redirect | Unavailable;

/** Hands shares of the requests to the rules of another host. It is resolved before a rule enters the table. */
export interface Delegate {
  readonly type: 'delegate';
  /** The shares that are handed over, as percentages. */
  readonly shares: readonly Omit<Split, 'backend'>[];
  /** The shares that go straight to a backend. */
  readonly splits: readonly Split[];
  readonly rewriteHost: string | undefined;
}

/** The Service that a rule serves. Whatever must hold on every way into a Service belongs here. */
export interface ServedService extends Protection {
  readonly namespace: string;
  readonly name: string;
  readonly skipAuthorization: boolean;
  /** What a gRPC authorization server is told of the Service. It is undefined without such a server. */
  readonly labels: Labels | undefined;
  /** The name of the Service whose rate limit budgets the rule draws on, where that is another than `name`. */
  readonly budgetHolder?: string;
}

/**
 * Which strays are redirected into a mount. A stray is a request that a mounted page sends outside its mount.
 * With `unrouted` they are those that no rule matches, and with `always` also those that the host's `/` rule matches.
 */
export type Strays = 'off' | 'unrouted' | 'always';

export interface MountOptions {
  /** The prefix has no final slash. */
  readonly prefix: string;
  readonly strip: boolean;
  readonly rewriteResponses: boolean;
  readonly strays: Strays;
  /**
   * Whether the prefix without its final slash is served as the application's `/`. Where the prefix is stripped, a
   * browser's navigation is still redirected to the slash.
   */
  readonly optionalSlash: boolean;
}

/**
 * The fields that say whose a rule is and which requests it gets. A rule keeps these when it delegates, and takes the
 * others from its target.
 */
export interface Placement {
  /** The id of the owner. */
  readonly owner: string;
  /** The YAML path of the rule in its owner. */
  readonly field: string;
  readonly match: Match;
  readonly redirectToHttps: boolean;
  /** The host and port that this redirect leads to, if they are not those of the request. */
  readonly httpsAuthority?: string | undefined;
  readonly mount: MountOptions | undefined;
  /** The value that the gateway gives to Knative's probes. */
  readonly probeHash: string;
}

export interface DraftRule<A = Action> extends Placement {
  readonly service: ServedService;
  readonly action: A;
  /** Whether the rule delegates, or stands in for one that does. No rule may delegate to such a rule. */
  readonly delegated: boolean;
  /**
   * The rule of a Dispatcher that this one was made from, which a DomainMapping's rule keeps. Its `mount` is then a
   * stripped prefix, on a host that belongs to one team.
   */
  readonly dispatched?: Pick<Placement, 'owner' | 'field'>;
}

export interface Rule extends DraftRule {
  /** A hash of all the other fields. It may differ between releases, so it is never stored or sent. */
  readonly fingerprint: string;
}

/** The rules that can match below one mount, or on the rest of a host, in the order in which they are tried. */
export interface Section {
  readonly host: string;
  readonly shared: boolean;
  readonly mount: string | undefined;
  readonly rules: readonly Rule[];
  /** This is set only on the section outside the mounts, and only if the host has a mount. */
  readonly mounts?: MountsSummary | undefined;
}

/** What the rest of a shared host has to know of its mounts. */
export interface MountsSummary {
  /** The number of segments in each prefix. */
  readonly depth: number;
  /** The widest `strays` option among the host's mounts. */
  readonly strays: Strays;
  /** An authorization server may have pages under these, so while one is set, no request for them is a stray. */
  readonly authorizationPaths: readonly string[];
}
