// Once Envoy has answered an HTTP/1 request, it reads no more of it, and resets the connection a second later. A browser
// sends its whole upload before it reads, and after a reset it follows no redirect. So the gateway first reads to the
// end of an upload that it is going to answer itself, and keeps none of it.
//
// A script cannot both drop a body and answer it. So a filter at the front drops it, when a later one says so.
import { formatted, METADATA, mutation } from '../../envoy/headers.ts';
import { HELPERS, luaFilter, luaModule } from '../../envoy/lua/builder.ts';
import { action, compositeFilter, firstMatch, headerInput, valueMatches } from '../../envoy/matcher.ts';
import { type Extension, extension } from '../../envoy/wire.ts';
import { ExecuteFilterActionSchema } from '../../generated/envoy/extensions/filters/http/composite/v3/composite_pb.js';
import { HeaderMutationSchema } from '../../generated/envoy/extensions/filters/http/header_mutation/v3/header_mutation_pb.js';
import { type FilterFeature, fixedFilter } from '../feature.ts';

/** From 100 kB to below 1 GB. A smaller upload fits into the sockets' buffers, and a larger is not worth reading. */
const IS_UPLOAD = valueMatches(headerInput('content-length'), '[0-9]{6,9}');

function forUploads(name: string, typedConfig: Extension[]): FilterFeature {
  const onMatch = action(extension('run', ExecuteFilterActionSchema, { filterChain: { typedConfig } }));
  return { filters: [fixedFilter(compositeFilter(name, firstMatch([{ predicate: IS_UPLOAD, onMatch }])), {})] };
}

/** This comes before every feature that answers. */
export const DROP_UPLOADS = forUploads('portico.drop_uploads', [
  luaFilter('drop_uploads', luaModule(new URL('drop-uploads.lua', import.meta.url), { METADATA })),
]);

/** A script can learn only from a header whether the route has a cluster. */
const CLUSTER_HEADER = 'x-portico-cluster';
const requestMutations = [mutation(formatted(CLUSTER_HEADER, '%UPSTREAM_CLUSTER%'))];

/** This comes after every feature that chooses a route. */
export const UNFORWARDED_UPLOADS = forUploads('portico.unforwarded_uploads', [
  extension('name_cluster', HeaderMutationSchema, { mutations: { requestMutations } }),
  luaFilter('unforwarded', luaModule(new URL('unforwarded.lua', import.meta.url), { CLUSTER_HEADER }, [HELPERS])),
]);
