// The fields of a policy. A tenant's ServicePolicy and an entry of `enforced-policies` have the same ones.
import { Refusal } from '../refusal.ts';
import { readBoolean } from '../scalars.ts';
import { entriesOf, fieldsOf, readText, type YamlValue } from '../yaml-value.ts';
import { type Authentication, readAuthentication } from './authentication.ts';
import { type Cors, readCors } from './cors.ts';
import { type RateLimit, readRateLimit } from './rate-limit.ts';
import { type ResponseHeaders, readResponseHeaders } from './response-headers.ts';
import { type AddressRange, readSourceRanges } from './source-ranges.ts';

/** A field that is left out is undefined, so that an operator's `false` can be told from the operator's silence. */
export interface PolicySpec {
  readonly authentication: Authentication | undefined;
  readonly sourceRanges: readonly AddressRange[] | undefined;
  readonly rateLimit: RateLimit | undefined;
  readonly cors: Cors | undefined;
  readonly responseHeaders: ResponseHeaders | undefined;
  readonly compress: boolean | undefined;
  readonly grpcWeb: boolean | undefined;
  readonly stickyRevision: boolean | undefined;
  /** Whether the policy holds on the cluster-local listener too. The default depends on the Service. */
  readonly clusterLocal: boolean | undefined;
  /** Whether the Service is meant to be open to everybody, which `require-policy` otherwise forbids. */
  readonly public: boolean | undefined;
}

const FIELDS = [
  'authentication',
  'sourceRanges',
  'rateLimit',
  'cors',
  'responseHeaders',
  'compress',
  'grpcWeb',
  'stickyRevision',
  'clusterLocal',
  'public',
] as const;

export function readPolicySpec(value: YamlValue): PolicySpec {
  const fields = fieldsOf(value, FIELDS);
  // A template that comes out empty must not open a Service, so these two are not taken as left out.
  for (const name of ['authentication', 'sourceRanges'] as const) {
    const written = entriesOf(value).get(name);
    if (written && !fields.has(name)) throw new Refusal('is empty; fill it in, or remove it', written);
  }
  const read = <T>(name: (typeof FIELDS)[number], reader: (field: YamlValue) => T) => {
    const field = fields.get(name);
    return field && reader(field);
  };
  const readSwitch = (field: YamlValue) => readText(field, readBoolean);
  const spec = {
    authentication: read('authentication', readAuthentication),
    sourceRanges: read('sourceRanges', readSourceRanges),
    rateLimit: read('rateLimit', readRateLimit),
    cors: read('cors', readCors),
    responseHeaders: read('responseHeaders', readResponseHeaders),
    compress: read('compress', readSwitch),
    grpcWeb: read('grpcWeb', readSwitch),
    stickyRevision: read('stickyRevision', readSwitch),
    clusterLocal: read('clusterLocal', readSwitch),
    public: read('public', readSwitch),
  };
  if (spec.public && restrictsAccess(spec)) {
    throw new Refusal('contradicts authentication and sourceRanges; remove it, or them', fields.get('public'));
  }
  return spec;
}

/** Whether a policy says who may call, and does not only shape the traffic. */
export function restrictsAccess({ authentication, sourceRanges }: PolicySpec): boolean {
  return authentication !== undefined || sourceRanges !== undefined;
}
