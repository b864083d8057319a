import { isIP } from 'node:net';
import type { MessageInitShape } from '@bufbuild/protobuf';
import {
  SubjectAltNameMatcher_SanType as SanType,
  TlsParameters_TlsProtocol as TlsProtocol,
} from '../generated/envoy/extensions/transport_sockets/tls/v3/common_pb.js';
import { SecretSchema } from '../generated/envoy/extensions/transport_sockets/tls/v3/secret_pb.js';
import {
  DownstreamTlsContextSchema,
  UpstreamTlsContextSchema,
} from '../generated/envoy/extensions/transport_sockets/tls/v3/tls_pb.js';
import type { KeyPair, PrivateKey } from '../pki/key-pair.ts';
import { encode, type TypedResource } from './resources.ts';
import { exactly, FROM_ADS, FROM_ADS_OR_WAIT, inlineText, plugin } from './wire.ts';

const TLS = 'envoy.transport_sockets.tls';
/** Where the official image keeps its roots. */
const SYSTEM_ROOTS = '/etc/ssl/certs/ca-certificates.crt';

/** SDS names that are no Kubernetes Secret's: those all have a slash. */
export const SECRETS = {
  probeServer: 'probe-server',
  startup: 'startup',
  controllerTrust: 'controller-trust',
  knativeTrust: 'knative-trust',
};

function secretResource(name: string, type: MessageInitShape<typeof SecretSchema>['type']): TypedResource {
  return ['secrets', name, encode(SecretSchema, { name, type })];
}

export function certificateSecret(name: string, { chain, key }: KeyPair): TypedResource {
  const value = { certificateChain: inlineText(chain), privateKey: inlineText(key.reveal()) };
  return secretResource(name, { case: 'tlsCertificate', value });
}

export function genericSecret(name: string, value: PrivateKey): TypedResource {
  return secretResource(name, { case: 'genericSecret', value: { secret: inlineText(value.reveal()) } });
}

export function trustSecret(name: string, bundle: string): TypedResource {
  return secretResource(name, { case: 'validationContext', value: { trustedCa: inlineText(bundle) } });
}

export function bySds(name: string) {
  return { name, sdsConfig: FROM_ADS };
}

export function serverTls(secret: string, cipherSuites: readonly string[]) {
  return plugin(TLS, DownstreamTlsContextSchema, {
    commonTlsContext: {
      alpnProtocols: ['h2', 'http/1.1'],
      tlsParams: { tlsMinimumProtocolVersion: TlsProtocol.TLSv1_2, cipherSuites: [...cipherSuites] },
      tlsCertificateSdsSecretConfigs: [bySds(secret)],
    },
  });
}

/** Probes skip authorization, so only a client with the controller's certificate may send one. */
export function probeTls() {
  return plugin(TLS, DownstreamTlsContextSchema, {
    requireClientCertificate: true,
    commonTlsContext: {
      alpnProtocols: ['h2'],
      tlsCertificateSdsSecretConfigs: [bySds(SECRETS.probeServer)],
      validationContextType: { case: 'validationContextSdsSecretConfig', value: bySds(SECRETS.controllerTrust) },
    },
  });
}

export function startupTls() {
  const secret = { name: SECRETS.startup, sdsConfig: FROM_ADS_OR_WAIT };
  return plugin(TLS, DownstreamTlsContextSchema, { commonTlsContext: { tlsCertificateSdsSecretConfigs: [secret] } });
}

export interface Peer {
  /** Its certificate must have one of these. */
  readonly names: readonly string[];
  /** The SDS name of the CAs; without one, the system's roots. */
  readonly trust: string | undefined;
  readonly http2: boolean;
  readonly sni?: string;
  readonly tls13Only?: boolean;
}

export function clientTls({ names, trust, http2, sni, tls13Only }: Peer) {
  const matchTypedSubjectAltNames = names.map((name) => ({
    sanType: isIP(name) ? SanType.IP_ADDRESS : SanType.DNS,
    matcher: exactly(name),
  }));
  const systemRoots = { specifier: { case: 'filename', value: SYSTEM_ROOTS } } as const;
  return plugin(TLS, UpstreamTlsContextSchema, {
    sni: sni && !isIP(sni) ? sni : '',
    commonTlsContext: {
      alpnProtocols: [http2 ? 'h2' : 'http/1.1'],
      tlsParams: {
        tlsMinimumProtocolVersion: tls13Only ? TlsProtocol.TLSv1_3 : TlsProtocol.TLSv1_2,
        tlsMaximumProtocolVersion: TlsProtocol.TLSv1_3,
      },
      validationContextType: trust
        ? {
            case: 'combinedValidationContext',
            value: {
              defaultValidationContext: { matchTypedSubjectAltNames },
              validationContextSdsSecretConfig: bySds(trust),
            },
          }
        : { case: 'validationContext', value: { matchTypedSubjectAltNames, trustedCa: systemRoots } },
    },
  });
}
