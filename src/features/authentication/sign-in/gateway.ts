// What a gateway needs for sign-in besides the access check: the routes of the callback and of signing out, two small
// filters, and the keys and addresses of the sign-in service.

import { createPublicKey } from 'node:crypto';
import { SESSION_KEY_NAME, SIGN_IN_NAME } from '../../../api/names.ts';
import { loadAssignment } from '../../../envoy/cluster.ts';
import type { RouteOptions } from '../../../envoy/config.ts';
import { NOT_FOUND, type Route } from '../../../envoy/http.ts';
import { runScript } from '../../../envoy/lua/builder.ts';
import { requestContains, responseContains, withHeaderMatcher } from '../../../envoy/matcher.ts';
import { encode } from '../../../envoy/resources.ts';
import { bySds, genericSecret } from '../../../envoy/tls.ts';
import { extension, FROM_ADS, pack, plugin } from '../../../envoy/wire.ts';
import {
  Cluster_DiscoveryType,
  Cluster_LbPolicy,
  ClusterSchema,
} from '../../../generated/envoy/config/cluster/v3/cluster_pb.js';
import { CredentialInjectorSchema } from '../../../generated/envoy/extensions/filters/http/credential_injector/v3/credential_injector_pb.js';
import { UpstreamCodecSchema } from '../../../generated/envoy/extensions/filters/http/upstream_codec/v3/upstream_codec_pb.js';
import { GenericSchema } from '../../../generated/envoy/extensions/http/injected_credentials/generic/v3/generic_pb.js';
import { PreviousHostsPredicateSchema } from '../../../generated/envoy/extensions/retry/host/previous_hosts/v3/previous_hosts_pb.js';
import { HttpProtocolOptionsSchema } from '../../../generated/envoy/extensions/upstreams/http/v3/http_protocol_options_pb.js';
import type { Endpoint } from '../../../inputs/endpoints.ts';
import type { Inputs } from '../../../inputs/inputs.ts';
import { allOf } from '../../../model/policy.ts';
import { ANY_HOST, isPublic, type Rule } from '../../../model/rule.ts';
import { PrivateKey } from '../../../pki/key-pair.ts';
import { type Filter, fixedFilter, type UpstreamFeature } from '../../feature.ts';
import { offersSignIn } from '../identity-providers.ts';
import { ownSecret } from '../providers/provider.ts';
import { ACCESS_CHECK_NAME, RUN_SCRIPT, SCRIPT_NAME, SCRIPTS, SERVICE_CLUSTER, scriptFilter } from '../scripts.ts';
import { deriveKeys, SIGNATURE_ALGORITHM } from './keys.ts';
import * as protocol from './protocol.ts';

/** What the gateways know of the sign-in service. */
export interface SignIn {
  /** The JWK that verifies sessions. */
  readonly publicKey: object;
  readonly password: PrivateKey;
  readonly endpoints: readonly Endpoint[];
}

/** While the session key is still being read, the `earlier` keys serve. */
export function signInOf(inputs: Inputs, preferIpv6: boolean, earlier: SignIn | undefined): SignIn | undefined {
  if (!offersSignIn(inputs.settings)) return undefined;
  const endpoints = inputs.endpoints.of(`${inputs.installation.systemNamespace}/${SIGN_IN_NAME}`, 'http', preferIpv6);
  const { pending, credentials } = ownSecret(SESSION_KEY_NAME, inputs);
  if (!credentials?.sessionKey) return pending && earlier ? { ...earlier, endpoints } : undefined;
  const { signing, gatewayPassword } = deriveKeys(credentials.sessionKey.reveal());
  const publicKey = { ...createPublicKey(signing).export({ format: 'jwk' }), alg: SIGNATURE_ALGORITHM };
  return { publicKey, password: new PrivateKey(gatewayPassword), endpoints };
}

export const SIGN_IN_SERVICE: UpstreamFeature = {
  resources({ signIn }) {
    if (!signIn) return [];
    return [
      genericSecret(PASSWORD_SECRET, signIn.password),
      ['endpoints', SERVICE_CLUSTER, loadAssignment(SERVICE_CLUSTER, signIn.endpoints)],
      ['clusters', SERVICE_CLUSTER, serviceCluster()],
    ];
  },
};

function signsIn(rule: Rule, { signInProviders }: RouteOptions): boolean {
  return isPublic(rule) && allOf(rule, 'authentication').some(({ provider }) => signInProviders.includes(provider));
}

const ON_ROUTES_OF_SIGN_IN: Pick<Filter, 'scope' | 'route'> = {
  scope: 'sign-in',
  route: (rule, options) => (signsIn(rule, options) ? RUN_SCRIPT : undefined),
};

/** Envoy looks for a session in one cookie, so this joins the parts of a large one. Other requests skip the script. */
export const SESSION_PARTS = fixedFilter(
  withHeaderMatcher(scriptFilter('portico.session-parts', SCRIPTS.sessionParts), [
    requestContains('cookie', protocol.CLAIMS_COOKIE + protocol.PART),
  ]),
  ON_ROUTES_OF_SIGN_IN,
);

/**
 * A browser sends a session's cookies to every path of the host, also to applications that have no policy. So this
 * filter runs on every route of a host where browsers sign in, and keeps applications from reading and writing them.
 * On a shared host mount-cookies.lua does that anyway, so there a Service without a policy is spared this filter.
 */
export const SESSION_GUARD = fixedFilter(
  withHeaderMatcher(scriptFilter('portico.session-guard', SCRIPTS.sessionGuard), [
    requestContains('cookie', protocol.COOKIE_MARK),
    responseContains('set-cookie', protocol.COOKIE_MARK),
  ]),
  ON_ROUTES_OF_SIGN_IN,
);

const CALLS = { [protocol.CALLBACK_PATH]: protocol.CALLBACK_CALL, [protocol.LOGOUT_PATH]: protocol.SIGN_OUT_CALL };

const ROUTES: Route[] = Object.entries(CALLS).map(([path, call]) => ({
  name: path,
  match: { pathSpecifier: { case: 'path', value: path } },
  // The script answers. The cluster-local listener has it under another name, and so gives 404.
  action: NOT_FOUND,
  typedPerFilterConfig: { [ACCESS_CHECK_NAME]: runScript(SCRIPT_NAME, { call }) },
}));

/** What a virtual host needs if browsers sign in on it. Any mount of a shared host may come to ask for that. */
export function signInOnHost(hosts: readonly string[], rules: readonly Rule[] | 'shared', options: RouteOptions) {
  if (options.signInProviders.length === 0) return undefined;
  // Browsers keep their sessions while a Service is closed, when its policy may not be known.
  const mayHaveSessions = (rule: Rule) => signsIn(rule, options) || (isPublic(rule) && rule.service.closed);
  if (rules !== 'shared' && !rules.some(mayHaveSessions)) return undefined;
  return {
    /** These go in front of the host's own routes. */
    routes: ROUTES,
    filterSettings: { [SESSION_GUARD.name]: RUN_SCRIPT },
    filterMetadata: hosts.includes(ANY_HOST) ? { [ACCESS_CHECK_NAME]: { anyHost: true } } : {},
  };
}

// How a gateway reaches the pods of the sign-in service.

/** The password is an SDS secret, so that no dump of a gateway's configuration shows it. */
const PASSWORD_SECRET = 'sign-in-password';
/** An answer has the cookies of a whole session. */
const MAX_RESPONSE_HEADERS_KB = 96;

function serviceCluster(): Uint8Array {
  const credential = extension('password', GenericSchema, { credential: bySds(PASSWORD_SECRET) });
  const options = pack(HttpProtocolOptionsSchema, {
    commonHttpProtocolOptions: { maxResponseHeadersKb: MAX_RESPONSE_HEADERS_KB },
    upstreamProtocolOptions: {
      case: 'explicitHttpConfig',
      value: { protocolConfig: { case: 'httpProtocolOptions', value: {} } },
    },
    hashPolicy: [{ policySpecifier: { case: 'header', value: { headerName: protocol.SESSION_HEADER } } }],
    // A pod that has died is among the endpoints for a moment longer. Its sessions all go to the same other pod.
    retryPolicy: {
      retryOn: 'connect-failure,reset',
      numRetries: 2,
      retryHostPredicate: [plugin('previous_hosts', PreviousHostsPredicateSchema, {})],
      hostSelectionRetryMaxAttempts: 32n,
    },
    httpFilters: [
      plugin('password', CredentialInjectorSchema, { overwrite: true, credential }),
      plugin('codec', UpstreamCodecSchema, {}),
    ],
  });
  return encode(ClusterSchema, {
    name: SERVICE_CLUSTER,
    connectTimeout: { seconds: 1n },
    clusterDiscoveryType: { case: 'type', value: Cluster_DiscoveryType.EDS },
    edsClusterConfig: { edsConfig: FROM_ADS },
    // When a pod comes or goes, a ring moves only the sessions that have to move.
    lbPolicy: Cluster_LbPolicy.RING_HASH,
    // Envoy's other limits, of 1,024 calls and as many that wait, keep a flood of strangers out of the pods' memory.
    circuitBreakers: { thresholds: [{ maxRetries: 1024 }] },
    typedExtensionProtocolOptions: { [HttpProtocolOptionsSchema.typeName]: options },
  });
}
