import { durationFromMs } from '@bufbuild/protobuf/wkt';
import { ApiVersion } from '../generated/envoy/config/core/v3/config_source_pb.js';
import { ExtAuthzSchema } from '../generated/envoy/extensions/filters/http/ext_authz/v3/ext_authz_pb.js';
import { HeaderMutationSchema } from '../generated/envoy/extensions/filters/http/header_mutation/v3/header_mutation_pb.js';
import type { Settings } from '../settings/settings.ts';
import type { OperatorServer } from './cluster.ts';
import { formatted, mutation, routeMetadata } from './headers.ts';
import { AUTHORIZATION_FILTER } from './route.ts';
import { SECRETS } from './tls.ts';
import { exactly, plugin } from './wire.ts';

const CLUSTER = 'authorization';
const SUBJECT = { 'x-portico-namespace': routeMetadata('namespace'), 'x-portico-service': routeMetadata('service') };
/** Authorization servers that were written for Kourier may look for this. */
const CLIENT = [{ key: 'client', value: 'kourier' }];

export function authorizationServer(settings: Settings): OperatorServer | undefined {
  const protocol = settings['extauthz-protocol'];
  const address = settings['extauthz-host'];
  const trust = settings['extauthz-ca-secret'] && SECRETS.authorizationTrust;
  return (
    address && {
      ...address,
      cluster: CLUSTER,
      http2: protocol === 'grpc',
      tls: protocol === 'https' ? { trust } : undefined,
    }
  );
}

export function authorizationFilters(settings: Settings) {
  const server = authorizationServer(settings);
  if (!server) return [];
  const timeout = durationFromMs(settings['extauthz-timeout']);
  const maxRequestBytes = settings['extauthz-max-request-body-bytes'];
  const authority = `${server.host.includes(':') ? `[${server.host}]` : server.host}:${server.port}`;

  const grpcService = {
    targetSpecifier: { case: 'envoyGrpc', value: { clusterName: CLUSTER } },
    timeout,
    initialMetadata: CLIENT,
  } as const;
  const httpService = {
    serverUri: {
      uri: `${settings['extauthz-protocol']}://${authority}`,
      httpUpstreamType: { case: 'cluster', value: CLUSTER },
      timeout,
    },
    pathPrefix: settings['extauthz-path-prefix'],
    authorizationRequest: { headersToAdd: CLIENT },
  } as const;

  // Even an empty value replaces the client's, so that nobody can claim another Service's name on a miss.
  const requestMutations = Object.entries(SUBJECT).map(([name, format]) => mutation(formatted(name, format), true));
  return [
    plugin('portico.subject', HeaderMutationSchema, { mutations: { requestMutations } }),
    plugin(AUTHORIZATION_FILTER, ExtAuthzSchema, {
      transportApiVersion: ApiVersion.V3,
      failureModeAllow: settings['extauthz-failure-mode-allow'],
      ...(maxRequestBytes > 0 && {
        withRequestBody: {
          maxRequestBytes,
          allowPartialMessage: true,
          packAsBytes: settings['extauthz-pack-as-bytes'],
        },
      }),
      ...(server.http2
        ? { services: { case: 'grpcService', value: grpcService } }
        : {
            services: { case: 'httpService', value: httpService },
            allowedHeaders: { patterns: Object.keys(SUBJECT).map(exactly) },
          }),
    }),
  ];
}
