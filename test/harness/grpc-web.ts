import { asIs, grpcFrame, serveGrpc } from './grpc-peer.ts';

export const GREET = '/shop.Greeter/Greet';

/** A real gRPC server, whose messages are plain text. */
export function startGreeter(t, address?) {
  const method = { path: GREET, requestDeserialize: asIs, responseSerialize: asIs };
  return serveGrpc(t, method, ({ request }) => Buffer.from(`hello ${request}`), address);
}

/** A message of up to 127 bytes, framed, as text. */
export const framed = (text) => grpcFrame(Buffer.from(text)).toString();
