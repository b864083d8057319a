#!/bin/sh
# The image's command. V8 may use three quarters of the container's memory limit, and the rest is left for buffers.
# An option in NODE_OPTIONS comes later, and so overrides this one.
set -e
heap_mib=$(node -p 'Math.floor((Math.min(process.constrainedMemory() || Infinity, os.totalmem()) * 0.75) / 2 ** 20)')
export NODE_OPTIONS="--max-old-space-size=$heap_mib $NODE_OPTIONS"
exec node /opt/net-portico/dist/cli/main.js "$@"
