import { nearest, quote, Refusal } from '../../config/refusal.ts';

// As in Envoy, an argument runs to the first ")" that can end the command, so it may hold "%" and ")" itself.
const TOKEN = /%%|%([A-Z0-9_]+)(?:\(([^\n]*?)\))?(?::(\d{1,9}))?%|%/g;

/** Envoy rejects a whole listener over a bad format, so only commands that are known to be valid pass. */
export function readLogTemplate(text: string): string {
  for (const match of text.matchAll(TOKEN)) {
    try {
      checkToken(match);
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      throw new Refusal(error.message, { path: '', line: text.slice(0, match.index).split('\n').length });
    }
  }
  return text;
}

function checkToken(match: RegExpExecArray): void {
  const [token, name, argument = '', length] = match;
  if (token === '%%') return;
  if (name === undefined) {
    const found = quote(match.input.slice(match.index, match.index + 30));
    throw new Refusal(`${found} is not a command; write %NAME% or %NAME(argument)%, or %% for a percent sign`);
  }
  if (name === 'COALESCE') {
    throw new Refusal(`${quote(token)} cannot be checked, so it is not supported; for headers, write %REQ(A?B)%`);
  }
  const command = LOG_COMMANDS.get(name);
  if (!command) {
    throw new Refusal(
      `${quote(token)} is not a command of Envoy; did you mean ${nearest(name, [...LOG_COMMANDS.keys()])}?`,
    );
  }
  const fix = `write it like %${name}${command.sample}%`;
  if (!command.argument.test(argument) || argument.includes('\0')) {
    throw new Refusal(`${quote(token)} ${argument ? 'has an unsupported argument' : 'needs an argument'}; ${fix}`);
  }
  if (length !== undefined && !command.takesLength) throw new Refusal(`${quote(token)} takes no length; ${fix}`);
}

// The access log commands of the pinned Envoy. A test checks this table against the real binary.

interface LogCommand {
  /** What may stand between the parentheses. No parentheses count as an empty argument. */
  readonly argument: RegExp;
  /** An example of what may follow the command's name. Error messages offer it as the fix. */
  readonly sample: string;
  readonly takesLength: boolean;
}

const WITHOUT_ARGUMENT = `
  ACCESS_LOG_TYPE BYTES_RECEIVED BYTES_RETRANSMITTED BYTES_SENT CONNECTION_ID CONNECTION_TERMINATION_DETAILS
  CUSTOM_FLAGS DOWNSTREAM_CX_RTT DOWNSTREAM_DECOMPRESSED_HEADER_BYTES_RECEIVED
  DOWNSTREAM_DECOMPRESSED_HEADER_BYTES_SENT DOWNSTREAM_DETECTED_CLOSE_TYPE DOWNSTREAM_DIRECT_LOCAL_ADDRESS
  DOWNSTREAM_DIRECT_LOCAL_ADDRESS_ENDPOINT_ID DOWNSTREAM_DIRECT_LOCAL_PORT DOWNSTREAM_DIRECT_REMOTE_ADDRESS
  DOWNSTREAM_DIRECT_REMOTE_PORT DOWNSTREAM_HANDSHAKE_DURATION DOWNSTREAM_HEADER_BYTES_RECEIVED
  DOWNSTREAM_HEADER_BYTES_SENT DOWNSTREAM_LOCAL_ADDRESS DOWNSTREAM_LOCAL_ADDRESS_ENDPOINT_ID
  DOWNSTREAM_LOCAL_CLOSE_REASON DOWNSTREAM_LOCAL_DNS_SAN DOWNSTREAM_LOCAL_EMAIL_SAN DOWNSTREAM_LOCAL_IP_SAN
  DOWNSTREAM_LOCAL_OTHERNAME_SAN DOWNSTREAM_LOCAL_PORT DOWNSTREAM_LOCAL_SUBJECT DOWNSTREAM_LOCAL_URI_SAN
  DOWNSTREAM_PEER_CERT DOWNSTREAM_PEER_CHAIN_FINGERPRINTS_1 DOWNSTREAM_PEER_CHAIN_FINGERPRINTS_256
  DOWNSTREAM_PEER_CHAIN_SERIALS DOWNSTREAM_PEER_DNS_SAN DOWNSTREAM_PEER_EMAIL_SAN DOWNSTREAM_PEER_FINGERPRINT_1
  DOWNSTREAM_PEER_FINGERPRINT_256 DOWNSTREAM_PEER_IP_SAN DOWNSTREAM_PEER_ISSUER DOWNSTREAM_PEER_ISSUER_FINGERPRINT_256
  DOWNSTREAM_PEER_ISSUER_SERIAL DOWNSTREAM_PEER_OTHERNAME_SAN DOWNSTREAM_PEER_SERIAL DOWNSTREAM_PEER_SUBJECT
  DOWNSTREAM_PEER_URI_SAN DOWNSTREAM_REMOTE_ADDRESS DOWNSTREAM_REMOTE_PORT DOWNSTREAM_TLS_CIPHER DOWNSTREAM_TLS_GROUP
  DOWNSTREAM_TLS_SESSION_ID DOWNSTREAM_TLS_VERSION DOWNSTREAM_TRANSPORT_FAILURE_REASON DOWNSTREAM_WIRE_BYTES_RECEIVED
  DOWNSTREAM_WIRE_BYTES_SENT DURATION FILTER_CHAIN_NAME GRPC_STATUS_NUMBER HOSTNAME LISTENER_NAME LOCAL_REPLY_BODY
  PACKETS_RETRANSMITTED PROTOCOL REQUEST_DURATION REQUEST_HEADERS_BYTES REQUEST_TX_DURATION RESPONSE_CODE
  RESPONSE_DURATION RESPONSE_FLAGS RESPONSE_FLAGS_LONG RESPONSE_HEADERS_BYTES RESPONSE_TRAILERS_BYTES
  RESPONSE_TX_DURATION ROUNDTRIP_DURATION ROUTE_NAME ROUTE_RESOLUTION_COUNT ROUTE_RESOLUTION_TIME_US SPAN_ID STREAM_ID
  TLS_JA3_FINGERPRINT TLS_JA4_FINGERPRINT TRACE_ID UNIQUE_ID UPSTREAM_CLUSTER UPSTREAM_CLUSTER_RAW
  UPSTREAM_CONNECTION_ID UPSTREAM_CONNECTION_IDS_ATTEMPTED UPSTREAM_CONNECTION_POOL_READY_DURATION
  UPSTREAM_DECOMPRESSED_HEADER_BYTES_RECEIVED UPSTREAM_DECOMPRESSED_HEADER_BYTES_SENT UPSTREAM_DETECTED_CLOSE_TYPE
  UPSTREAM_HEADER_BYTES_RECEIVED UPSTREAM_HEADER_BYTES_SENT UPSTREAM_HOST UPSTREAM_HOSTS_ATTEMPTED
  UPSTREAM_HOSTS_ATTEMPTED_WITHOUT_PORT UPSTREAM_HOST_NAME UPSTREAM_HOST_NAMES_ATTEMPTED
  UPSTREAM_HOST_NAMES_ATTEMPTED_WITHOUT_PORT UPSTREAM_HOST_NAME_WITHOUT_PORT UPSTREAM_LOCAL_ADDRESS
  UPSTREAM_LOCAL_CLOSE_REASON UPSTREAM_LOCAL_DNS_SAN UPSTREAM_LOCAL_IP_SAN UPSTREAM_LOCAL_PORT UPSTREAM_LOCAL_URI_SAN
  UPSTREAM_PEER_CERT UPSTREAM_PEER_DNS_SAN UPSTREAM_PEER_IP_SAN UPSTREAM_PEER_ISSUER UPSTREAM_PEER_SUBJECT
  UPSTREAM_PEER_URI_SAN UPSTREAM_PROTOCOL UPSTREAM_REMOTE_ADDRESS UPSTREAM_REMOTE_ADDRESS_ENDPOINT_ID
  UPSTREAM_REMOTE_PORT UPSTREAM_REQUEST_ATTEMPT_COUNT UPSTREAM_SERVER_NAME UPSTREAM_TLS_CIPHER UPSTREAM_TLS_GROUP
  UPSTREAM_TLS_SESSION_ID UPSTREAM_TLS_VERSION UPSTREAM_TRANSPORT_FAILURE_REASON UPSTREAM_WIRE_BYTES_RECEIVED
  UPSTREAM_WIRE_BYTES_SENT VIRTUAL_CLUSTER_NAME`;

const TIMES = `
  DOWNSTREAM_PEER_CERT_V_END DOWNSTREAM_PEER_CERT_V_START EMIT_TIME EMIT_TIME_LOCAL START_TIME START_TIME_LOCAL
  UPSTREAM_PEER_CERT_V_END UPSTREAM_PEER_CERT_V_START`;

const MASKED_ADDRESSES = `
  DOWNSTREAM_DIRECT_LOCAL_ADDRESS_WITHOUT_PORT DOWNSTREAM_DIRECT_REMOTE_ADDRESS_WITHOUT_PORT
  DOWNSTREAM_LOCAL_ADDRESS_WITHOUT_PORT DOWNSTREAM_REMOTE_ADDRESS_WITHOUT_PORT UPSTREAM_LOCAL_ADDRESS_WITHOUT_PORT
  UPSTREAM_REMOTE_ADDRESS_WITHOUT_PORT`;

const HEADERS = 'REQ RESP TRAILER REQUEST_HEADER RESPONSE_HEADER RESPONSE_TRAILER STREAM_INFO_REQ';

const HEADER_WITH_FALLBACK = /^:?[\w!#$%&'*+.^`|~-]+(\?:?[\w!#$%&'*+.^`|~-]+)?$/;
const TIME_WITHOUT_NEWLINE = /^(?!.*%[-_^#\d]*[EO]?n)/;
const METADATA_SOURCE = /^(DYNAMIC|CLUSTER|ROUTE|UPSTREAM_HOST|LISTENER|LISTENER_FILTER_CHAIN|VIRTUAL_HOST)(:.*)?$/;
// A CEL expression may only look up an attribute, because checking anything more would take a CEL parser.
const CEL_ATTRIBUTE =
  /^(request|response|connection|upstream|source|destination|metadata|filter_state|xds)(\.(?!(in|true|false|null)\b)[a-z_]+|\['[\w.:/-]+'\]|\["[\w.:/-]+"\]){0,8}$/;

function commands(names: string, argument: RegExp, sample: string): [string, LogCommand][] {
  const command = { argument, sample, takesLength: /:\d+$/.test(sample) };
  return (names.match(/\w+/g) ?? []).map((name) => [name, command]);
}

export const LOG_COMMANDS: ReadonlyMap<string, LogCommand> = new Map([
  ...commands(WITHOUT_ARGUMENT, /^$/, ''),
  ...commands(TIMES, TIME_WITHOUT_NEWLINE, '(%Y-%m-%dT%H:%M:%S)'),
  ...commands(MASKED_ADDRESSES, /^\d{0,3}$/, '(24)'),
  ...commands(HEADERS, HEADER_WITH_FALLBACK, '(X-FIRST?X-FALLBACK):64'),
  ...commands('QUERY_PARAM ENVIRONMENT', /./, '(name):64'),
  ...commands('QUERY_PARAMS', /^(ORIG|DECODED)?$/, '(DECODED):64'),
  ...commands('PATH', /^(WQ|NQ)?(:(ORIG|PATH|ORIG_OR_PATH))?$/, '(NQ:ORIG):64'),
  ...commands('GRPC_STATUS', /^(CAMEL_STRING|SNAKE_STRING|NUMBER)?$/, '(NUMBER)'),
  ...commands('RESPONSE_CODE_DETAILS', /^(ALLOW_WHITESPACES)?$/, '(ALLOW_WHITESPACES)'),
  ...commands(
    'REQUESTED_SERVER_NAME',
    /^((SNI_ONLY|SNI_FIRST|HOST_FIRST)(:(ORIG_OR_HOST|HOST|ORIG))?)?$/,
    '(SNI_FIRST:HOST)',
  ),
  ...commands('COMMON_DURATION', /^[^:]+:[^:]+(:(ms|us|ns))?$/, '(DS_RX_BEG:US_RX_END:ms)'),
  ...commands('FILTER_STATE UPSTREAM_FILTER_STATE', /^[^:]+(:(PLAIN|TYPED|FIELD:[^:]+))?$/, '(key:PLAIN):64'),
  ...commands('DYNAMIC_METADATA', /./, '(namespace:key):64'),
  ...commands('CLUSTER_METADATA UPSTREAM_METADATA', /./, '(namespace:key)'),
  ...commands('METADATA', METADATA_SOURCE, '(ROUTE:namespace:key):64'),
  ...commands('CEL TYPED_CEL', CEL_ATTRIBUTE, "(request.headers['x-id']):64"),
]);
