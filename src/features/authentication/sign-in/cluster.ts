// How a gateway reaches the pods of the sign-in service.
import { encode } from '../../../envoy/resources.ts';
import { bySds } from '../../../envoy/tls.ts';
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
import { SESSION_HEADER } from './protocol.ts';

/** The password is an SDS secret, so that no dump of a gateway's configuration shows it. */
export const PASSWORD_SECRET = 'sign-in-password';
/** An answer has the cookies of a whole session. */
const MAX_RESPONSE_HEADERS_KB = 96;

export function serviceCluster(name: string): Uint8Array {
  const credential = extension('password', GenericSchema, { credential: bySds(PASSWORD_SECRET) });
  const options = pack(HttpProtocolOptionsSchema, {
    commonHttpProtocolOptions: { maxResponseHeadersKb: MAX_RESPONSE_HEADERS_KB },
    upstreamProtocolOptions: {
      case: 'explicitHttpConfig',
      value: { protocolConfig: { case: 'httpProtocolOptions', value: {} } },
    },
    hashPolicy: [{ policySpecifier: { case: 'header', value: { headerName: SESSION_HEADER } } }],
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
    name,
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
