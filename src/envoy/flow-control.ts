// The bounds that connections to clients and to backends have in common. A transfer that one side does not read fills
// a buffer and a window, and then pauses the other side.

/**
 * A worker also reads at most this much from one server before it turns to the next, so this bounds what it
 * compresses or encodes at a time.
 */
export const SERVER_BUFFER_BYTES = 64 * 1024;
/** Under pressure the largest buffers are shed. A download that only waits for its network holds about this much. */
export const CLIENT_BUFFER_BYTES = 64 * 1024;
/** A server is near, so a smaller window than a client's is fast enough. */
export const SERVER_WINDOW_BYTES = 256 * 1024;

/** Envoy's default is 100, and HTTP/2 clients send each cookie as a header of its own. */
export const MAX_HEADER_COUNT = 1000;

const LARGEST_WINDOW_BYTES = 2 ** 31 - 1;

/**
 * A stream's window is also the size of its buffer. A paused stream keeps its share of the connection's window, so
 * a small window for the connection would let a few paused streams stall all the others on it.
 */
export function http2Windows(streamBytes: number) {
  return { initialStreamWindowSize: streamBytes, initialConnectionWindowSize: LARGEST_WINDOW_BYTES };
}

/** HTTP/2 has its own limit on a single header. This raises it towards that on all headers, as far as Envoy allows. */
export function singleHeaderKb(allHeadersKb: number): number {
  return Math.min(allHeadersKb, 256);
}
