// An image with one gRPC method, which answers each message of a stream with its revision's name and that message.
import { Server, ServerCredentials } from '@grpc/grpc-js';

const toBytes = (text) => Buffer.from(text);
const definition = {
  path: '/shop.Echo/Say',
  requestStream: true,
  responseStream: true,
  requestDeserialize: String,
  responseSerialize: toBytes,
};

function say(call) {
  call.on('data', (text) => call.write(`${process.env.K_REVISION}: ${text}`)).on('end', () => call.end());
}

const server = new Server();
server.addService({ say: definition }, { say });
server.bindAsync(`0.0.0.0:${process.env.PORT}`, ServerCredentials.createInsecure(), (error) => {
  if (error) throw error;
});
process.on('SIGTERM', () => server.tryShutdown(() => process.exit()));
