import { exactly, extension, pack } from '../envoy/wire.ts';
import { GzipSchema } from '../generated/envoy/extensions/compression/gzip/compressor/v3/gzip_pb.js';
import {
  CompressorPerRouteSchema,
  CompressorSchema,
} from '../generated/envoy/extensions/filters/http/compressor/v3/compressor_pb.js';
import { firstOf } from '../model/policy.ts';
import { fixedFilter } from './feature.ts';
import { type PolicyField, switchField } from './policy-field.ts';

/** Streams of events are not among these. One that goes by such a type still flows, as Envoy flushes each chunk. */
const CONTENT_TYPES = [
  ...['css', 'csv', 'html', 'javascript', 'markdown', 'plain', 'xml'].map((subtype) => `text/${subtype}`),
  ...['javascript', 'json', 'wasm', 'xml', 'yaml'].map((subtype) => `application/${subtype}`),
  ...['geo', 'graphql-response', 'hal', 'ld', 'manifest', 'problem', 'vnd.api'].map(
    (name) => `application/${name}+json`,
  ),
  ...['atom', 'rss', 'xhtml'].map((name) => `application/${name}+xml`),
  'font/otf',
  'font/ttf',
  'image/svg+xml',
];

const COMPRESSOR = extension('portico.compress', CompressorSchema, {
  compressorLibrary: extension('gzip', GzipSchema, {}),
  responseDirectionConfig: {
    commonConfig: {
      // A route's own settings override this, and the filter does nothing on any other route.
      enabled: { defaultValue: false, runtimeKey: 'portico.unused' },
      minContentLength: 128,
      contentTypeMatcher: CONTENT_TYPES.map((type) => ({ ...exactly(type), ignoreCase: true })),
    },
    // Envoy would drop a strong ETag, and browsers could no longer revalidate.
    weakenEtagOnCompress: true,
    // A range counts the bytes of the uncompressed body.
    uncompressibleResponseCodes: [206],
  },
});

const TURNED_ON = pack(CompressorPerRouteSchema, {
  override: { case: 'overrides', value: { responseDirectionConfig: {} } },
});

export const COMPRESS: PolicyField<'compress', boolean> = {
  ...switchField('compress', {
    description: 'Whether the gateway compresses responses. The default is false.',
    whenOn: 'responses are compressed',
  }),
  filters: [
    fixedFilter(COMPRESSOR, { scope: 'policy', route: (rule) => (firstOf(rule, 'compress') ? TURNED_ON : undefined) }),
  ],
};
