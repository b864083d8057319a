import { formatted, METADATA, mutation } from '../../envoy/headers.ts';
import { HELPERS, luaFilter, luaModule, runScript } from '../../envoy/lua/builder.ts';
import { exactly, extension, type Packed, pack } from '../../envoy/wire.ts';
import {
  Gzip_CompressionLevel,
  GzipSchema,
} from '../../generated/envoy/extensions/compression/gzip/compressor/v3/gzip_pb.js';
import {
  CompressorPerRouteSchema,
  CompressorSchema,
} from '../../generated/envoy/extensions/filters/http/compressor/v3/compressor_pb.js';
import {
  HeaderMutationPerRouteSchema,
  HeaderMutationSchema,
} from '../../generated/envoy/extensions/filters/http/header_mutation/v3/header_mutation_pb.js';
import { firstOf } from '../../model/policy.ts';
import type { Rule } from '../../model/rule.ts';
import { fixedFilter } from '../feature.ts';
import { type PolicyField, switchField } from '../policy-field.ts';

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
  // A worker serves nobody else while it compresses, so the level is the cheapest.
  compressorLibrary: extension('gzip', GzipSchema, { compressionLevel: Gzip_CompressionLevel.BEST_SPEED }),
  responseDirectionConfig: {
    commonConfig: {
      // A route's own settings override this, and the filter does nothing on any other route.
      enabled: { defaultValue: false, runtimeKey: 'portico.unused' },
      minContentLength: 128,
      contentTypeMatcher: CONTENT_TYPES.map((type) => ({ ...exactly(type), ignoreCase: true })),
    },
    // Envoy would drop a strong ETag. etags.lua makes the weak one strong again.
    weakenEtagOnCompress: true,
    // A range counts the bytes of the uncompressed body, and the other two have no body.
    uncompressibleResponseCodes: [204, 206, 304],
  },
});

const TURNED_ON = pack(CompressorPerRouteSchema, {
  override: { case: 'overrides', value: { responseDirectionConfig: {} } },
});

/** Between the filters, this header tells the application's weak ETag from one that the compressor has weakened. */
const ORIGINAL_ETAG_HEADER = 'x-portico-etag';
const COPY_ETAG = pack(HeaderMutationPerRouteSchema, {
  mutations: { responseMutations: [mutation(formatted(ORIGINAL_ETAG_HEADER, '%RESP(ETAG)%'))] },
});

const ETAGS = luaModule(new URL('etags.lua', import.meta.url), { METADATA, ORIGINAL_ETAG_HEADER }, [HELPERS]);
const SCRIPT_NAME = 'policy';

function whereOn(settings: Packed) {
  return { scope: 'policy', route: (rule: Rule) => (firstOf(rule, 'compress') ? settings : undefined) } as const;
}

export const COMPRESS: PolicyField<'compress', boolean> = {
  ...switchField('compress', {
    description: 'Whether the gateway compresses responses. The default is false.',
    whenOn: 'responses are compressed',
  }),
  filters: [
    fixedFilter(luaFilter('portico.etags', ETAGS, { scriptName: SCRIPT_NAME }), whereOn(runScript(SCRIPT_NAME))),
    fixedFilter(COMPRESSOR, whereOn(TURNED_ON)),
    fixedFilter(extension('portico.copy_etag', HeaderMutationSchema, {}), whereOn(COPY_ETAG)),
  ],
};
