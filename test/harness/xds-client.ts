// Asks a controller pod of a test cluster for configuration, as a gateway would.
import { once } from 'node:events';
import { encode, TYPE_URLS } from '../../src/envoy/resources.ts';
import { DeltaDiscoveryRequestSchema } from '../../src/generated/envoy/service/discovery/v3/discovery_pb.js';
import { grpcFrame } from './grpc.ts';
import { waitFor } from './wait.ts';
import { connectToController, decodeResponse, onMessages } from './xds-relay.ts';

export async function gatewayToken(cluster, { account = 'portico-gateway', audiences = ['net-portico'] } = {}) {
  const path = `/api/v1/namespaces/portico-system/serviceaccounts/${account}/token`;
  return (await cluster.client.request('POST', path, { body: { spec: { audiences } } })).status.token;
}

async function publishedAuthority(cluster) {
  return (await cluster.client.get('/api/v1/namespaces/portico-system/configmaps/portico-xds-ca')).data['ca.crt'];
}

/** Resolves to the bytes of each resource by type and name, or else to `{ refused }` with the gRPC status. */
export async function fullConfiguration(cluster, pod, token) {
  const session = connectToController(pod.address, await publishedAuthority(cluster));
  const stream = session.request({
    ':method': 'POST',
    ':path': '/envoy.service.discovery.v3.AggregatedDiscoveryService/DeltaAggregatedResources',
    'content-type': 'application/grpc',
    ...(token && { authorization: `Bearer ${token}` }),
  });
  stream.on('error', () => {});
  const send = (request) => stream.write(grpcFrame(encode(DeltaDiscoveryRequestSchema, request)));
  const ask = (type, resourceNamesSubscribe = []) => send({ typeUrl: TYPE_URLS[type], resourceNamesSubscribe });
  const found = {};
  const answered = new Set();
  onMessages(stream, (message) => {
    const { type, typeUrl, nonce, resources } = decodeResponse(message);
    for (const { name, resource } of resources) found[`${type} ${name}`] = Buffer.from(resource.value).toString('hex');
    send({ typeUrl, responseNonce: nonce });
    answered.add(type);
    if (type === 'clusters')
      ask(
        'endpoints',
        resources.map(({ name }) => name),
      );
  });
  try {
    ask('clusters');
    ask('listeners');
    ask('routes', ['routes']);
    const [headers] = await Promise.race([once(stream, 'response'), once(stream, 'close')]);
    if (!headers) throw new Error('the connection was closed without an answer');
    if (headers['grpc-status']) return { refused: Number(headers['grpc-status']) };
    await waitFor('four types of resource', () => answered.size === 4);
    return found;
  } finally {
    session.destroy();
  }
}
