// The Lua modules that the scripts for mounts share.

import { LISTENER_HEADER } from '../../envoy/headers.ts';
import { luaFilter, luaModule } from '../../envoy/lua/builder.ts';
import { asPlugin } from '../../envoy/wire.ts';

/** What rewriting one response may take. A part is a URL, a parameter, a cookie or one of its attributes. */
const LIMITS = { parts: 4096, addedBytes: 128 * 1024 };

export const MOUNTS = luaModule(new URL('mounts.lua', import.meta.url), { LIMITS });

// A full URL in a response may lie in a neighbour's mount, as an OAuth callback does, and must then stay as it is. Only
// the route tables know which mounts exist, and a script cannot have Envoy choose a route once the response has begun.
// A list in the script would have to be sent to every gateway anew with each new Service. So the script calls a
// listener of the gateway's own, which has the route tables and answers with the prefix of the mount that it finds.

/** The name of the listener, and of the cluster that leads to it. */
export const MOUNT_LOOKUP = 'mount-lookup';
const PREFIX_HEADER = 'mount-prefix';
/** The calls that one response may cause for its URLs. Its deletions of cookies may cause one more. */
const MAX_LOOKUPS = 8;

export const NEIGHBOURS = luaModule(
  new URL('neighbours.lua', import.meta.url),
  { CLUSTER: MOUNT_LOOKUP, LISTENER_HEADER, MAX_LOOKUPS, PREFIX_HEADER },
  [MOUNTS],
);

/** No route has settings for this filter, so none can turn it off and have a request of that listener forwarded. */
export const MOUNT_LOOKUP_FILTER = asPlugin(
  luaFilter(
    'portico.mount_lookup',
    luaModule(new URL('mount-lookup.lua', import.meta.url), { PREFIX_HEADER }, [MOUNTS]),
  ),
);
