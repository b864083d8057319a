import { createServer } from 'node:http';
import { buffer } from 'node:stream/consumers';
import { BinaryReader, WireType } from '@bufbuild/protobuf/wire';
import { serve } from './backend.ts';
import { asIs, hostPort, serveGrpc } from './grpc.ts';

const EXPORT = {
  path: '/opentelemetry.proto.collector.trace.v1.TraceService/Export',
  requestDeserialize: asIs,
  responseSerialize: asIs,
};

/** Every value at a path of protobuf field numbers. */
function fields(message, number, ...deeper) {
  if (!number) return [Buffer.from(message)];
  const found = [];
  for (const reader = new BinaryReader(message); reader.pos < reader.len; ) {
    const [field, type] = reader.tag();
    if (field === number && type === WireType.LengthDelimited) found.push(...fields(reader.bytes(), ...deeper));
    else reader.skip(type);
  }
  return found;
}

function spansIn(request) {
  return fields(request, 1).flatMap((resourceSpans) => {
    const attributes = fields(resourceSpans, 1, 1).map((pair) => [`${fields(pair, 1)}`, `${fields(pair, 2, 1)}`]);
    const service = Object.fromEntries(attributes)['service.name'];
    return fields(resourceSpans, 2, 2, 1).map((traceId) => ({ service, traceId: traceId.toString('hex') }));
  });
}

/** An OTLP collector. `spans` holds `{ service, traceId }`, and `settings` point the gateway at it. */
export async function startCollector(t, protocol) {
  const spans = [];
  const collect = (request) => {
    spans.push(...spansIn(request));
    return Buffer.alloc(0);
  };
  const overHttp = async () => {
    const server = createServer(async (request, response) => {
      if (request.url === '/v1/traces') response.end(collect(await buffer(request)));
      else response.writeHead(404).end();
    });
    return `${hostPort(await serve(t, server))}/v1/traces`;
  };
  const overGrpc = async () => hostPort(await serveGrpc(t, EXPORT, ({ request }) => collect(request)));
  const target = await (protocol === 'grpc' ? overGrpc() : overHttp());
  return { spans, settings: { 'tracing-endpoint': `http://${target}`, 'tracing-protocol': protocol } };
}
